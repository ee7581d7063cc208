"""A mask for each box, from a SAM model."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from PIL import Image
from torch import nn

from roadrisk.alerts.data.records import Box
from roadrisk.alerts.loading import fast_dtype, load

FLAG = "--geo.segmenter"
CONTEXT = 0.2  # The margin around the boxes, as a share of their extent.


def box_mask(box: Box, shape: tuple[int, ...], margin: float = 0.0) -> np.ndarray:
    """The box, grown on each side by that share of its size."""
    x, y = margin * (box[2] - box[0]), margin * (box[3] - box[1])
    left, top = max(int(box[0] - x), 0), max(int(box[1] - y), 0)
    mask = np.zeros(shape[:2], bool)
    mask[top : int(np.ceil(box[3] + y)), left : int(np.ceil(box[2] + x))] = True
    return mask


def outline(mask: np.ndarray) -> list[list[int]]:
    """The polygon around the mask's largest piece, true to a pixel."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.approxPolyDP(max(contours, key=cv2.contourArea), 1, True)[:, 0].tolist()


def _resize_sam(processor: Any, model: Any, pixels: int) -> None:
    """Let SAM take a smaller picture. Its cost falls faster than the area does."""
    encoder, prompts, patch = model.vision_encoder, model.prompt_encoder, model.config.vision_config.patch_size
    cells = pixels // patch
    side = cells * patch
    if encoder.pos_embed is not None:
        grid = nn.functional.interpolate(encoder.pos_embed.permute(0, 3, 1, 2), (cells, cells), mode="bicubic")
        encoder.pos_embed = nn.Parameter(grid.permute(0, 2, 3, 1), requires_grad=False)
    encoder.patch_embed.image_size = (side, side)
    prompts.input_image_size, prompts.image_embedding_size = side, (cells, cells)
    model.config.prompt_encoder_config.image_embedding_size = cells
    sizes = type(processor.image_processor.size)
    processor.image_processor.size = sizes(longest_edge=side)
    processor.image_processor.pad_size = sizes(height=side, width=side)
    processor.target_size = side


class Segmenter:
    def __init__(self, name: str, pixels: int | None, device: torch.device) -> None:
        self.processor, self.model = load(transformers.AutoModelForMaskGeneration, FLAG, name, device)
        self.dtype = fast_dtype(device)
        if (
            pixels
            and self.model.config.model_type in ("sam", "sam_hq")
            and pixels < self.model.config.vision_config.image_size
        ):
            _resize_sam(self.processor, self.model, pixels)

    def __call__(self, frame: np.ndarray, boxes: Sequence[Box]) -> list[np.ndarray]:
        """Only the part of the frame around the boxes is encoded, once. An empty mask is replaced by its box."""
        corners = np.array(boxes, float).reshape(-1, 2, 2)
        low, high = corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)
        margin = CONTEXT * (high - low).max()
        (left, top), (right, bottom) = np.maximum(low - margin, 0).astype(int), np.ceil(high + margin).astype(int)
        part = np.s_[top:bottom, left:right]
        masks = []
        for box, found in zip(boxes, self._segment(frame[part], (corners - (left, top)).reshape(-1, 4)), strict=True):
            mask = np.zeros(frame.shape[:2], bool)
            mask[part] = found
            mask &= box_mask(box, frame.shape, 0.05)
            masks.append(mask if mask.any() else box_mask(box, frame.shape))
        return masks

    @torch.inference_mode()
    def _segment(self, picture: np.ndarray, boxes: np.ndarray) -> Iterator[np.ndarray]:
        device = self.model.device
        inputs = self.processor(images=Image.fromarray(picture), input_boxes=[boxes.tolist()], return_tensors="pt")
        with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
            pixels, prompts = inputs["pixel_values"].to(device), inputs["input_boxes"].float().to(device)
            logits = self.model(pixel_values=pixels, input_boxes=prompts, multimask_output=False).pred_masks
        sizes = [inputs[key] for key in ("original_sizes", "reshaped_input_sizes") if key in inputs]
        for scores in logits[0].float():  # One at a time, to bound memory.
            yield self.processor.post_process_masks([scores[None]], *sizes)[0][0, 0].cpu().numpy()
