"""Pretrained models from transformers: a detector of road users, SAM for their masks, and metric depth.

Each is loaded on the device and in the precision that suit the machine.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from PIL import Image
from torch import nn

from roadrisk.alerts.boxes import Detection
from roadrisk.alerts.data.records import Box
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.lightning_modules.backbones.pretrained import fetching, only_from_disk
from roadrisk.lightning_modules.devices import checked, default_device, has_bfloat16

# What a detector with a prompt is asked for, and the kind of each.
PROMPTED = {"person": "pedestrian"} | {kind: kind for kind in ("bicycle", "motorcycle", "car", "truck", "bus", "tram")}
# The class names of COCO, Pascal VOC and driving datasets.
KINDS = PROMPTED | {
    "pedestrian": "pedestrian",
    "rider": "pedestrian",
    "cyclist": "cyclist",
    "bike": "bicycle",
    "motorbike": "motorcycle",
    "van": "car",
    "train": "tram",
}
COARSE = 0.4  # The second look's scale.
NEAR = 0.1  # Only boxes taller than this share of the frame are taken from it.
COARSE_TRUST = 0.98  # Where both looks are sure, the finer box wins.

FLAG = "--geo.segmenter"
CONTEXT = 0.2  # The margin around the boxes, as a share of their extent.

ALWAYS_METRIC = ("zoedepth", "depth_pro", "glpn")


transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def choose_device(name: str | None) -> torch.device:
    try:
        return torch.zeros(1, device=checked(torch.device(name)) if name else default_device()).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"--geo.device {name}: this machine has no such device. Try cpu or cuda.") from error


def fast_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def _from_pretrained(auto: Any, flag: str, name: str, **settings: Any) -> Any:
    folder = Path(name).expanduser()
    if name.startswith(("/", ".", "~")) and not folder.is_dir():
        raise UserError(f"{flag} {name}: no such folder.")
    settings["local_files_only"] = only_from_disk(name)
    with fetching(flag, name):
        return auto.from_pretrained(str(folder) if folder.is_dir() else name, trust_remote_code=False, **settings)


def read_config(flag: str, name: str) -> Any:
    return _from_pretrained(transformers.AutoConfig, flag, name)


def load(auto: Any, flag: str, name: str, device: torch.device, dtype: torch.dtype = torch.float32) -> tuple[Any, Any]:
    """The processor and the frozen model. `auto` is the transformers class for the job."""
    model, report = _from_pretrained(auto, flag, name, dtype=dtype, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):  # No refusal, since some published models lack unused weights.
        say(f"{flag} {name}: lacks {len(missing)} weights, which are now random, such as {missing[0]}.", "bold yellow")
    return _from_pretrained(transformers.AutoProcessor, flag, name), model.requires_grad_(False).eval().to(device)


def _speed_up_detr(backbone: Any, dtype: torch.dtype) -> None:
    """Only the convolutions run in `dtype`. In the rest, bfloat16 would move a box's edges by pixels."""
    backbone.to(dtype=dtype, memory_format=torch.channels_last)
    backbone.register_forward_pre_hook(lambda _, x: (x[0].to(dtype=dtype, memory_format=torch.channels_last), *x[1:]))
    backbone.register_forward_hook(lambda _, x, maps: [features.float() for features in maps])


class Detector:
    def __init__(self, flag: str, name: str, min_score: float, device: torch.device) -> None:
        config = read_config(flag, name)
        self.min_score = min_score
        self.prompted = type(config) in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
        auto = transformers.AutoModelForObjectDetection
        if self.prompted:
            auto = transformers.AutoModelForZeroShotObjectDetection
        self.processor, self.model = load(auto, flag, name, device)
        self.kinds = {index: KINDS.get(label.lower()) for index, label in config.id2label.items()}
        if not (self.prompted or any(self.kinds.values())):
            raise UserError(f"{flag} {name}: none of its classes is a road user, such as {', '.join(PROMPTED)}.")
        if config.model_type == "detr" and config.backbone_config.model_type == "timm_backbone":
            _speed_up_detr(self.model.model.backbone.model, fast_dtype(device))

    def __call__(self, frame: np.ndarray) -> list[Detection]:
        """A second, coarse look finds near vehicles in blurred footage, which an enlarged picture often hides.

        A very wide frame gets as many pixels as a 16:9 one, since a limit on its width would shrink all that is in it.
        """
        size = getattr(self.processor, "image_processor", self.processor).size
        short, long = size.get("shortest_edge"), size.get("longest_edge")
        if not (short and long):  # This detector has one size.
            return self._look(frame)
        stretch = max(frame.shape[1] / frame.shape[0] / (16 / 9), 1) ** 0.5
        fine, coarse = (
            self._look(frame, size={"shortest_edge": int(short * scale), "longest_edge": int(long * scale * stretch)})
            for scale in (1, COARSE)
        )
        near = [found for found in coarse if found.box[3] - found.box[1] > NEAR * len(frame)]
        return fine + [replace(found, score=found.score * COARSE_TRUST) for found in near]

    @torch.inference_mode()
    def _look(self, frame: np.ndarray, **size: Any) -> list[Detection]:
        prompt = {"text": [list(PROMPTED)]} if self.prompted else {}
        inputs = self.processor(images=Image.fromarray(frame), return_tensors="pt", **prompt, **size)
        outputs = self.model(**inputs.to(self.model.device))
        settings: dict[str, Any] = {"threshold": self.min_score, "target_sizes": [frame.shape[:2]]}
        if not self.prompted:
            found = self.processor.post_process_object_detection(outputs, **settings)[0]
            kinds = [self.kinds.get(index) for index in found["labels"].tolist()]
        elif "grounding-dino" in self.model.config.model_type:
            found = self.processor.post_process_grounded_object_detection(outputs, inputs.input_ids, **settings)[0]
            kinds = self._likeliest_words(outputs.logits[0], inputs.input_ids[0])
        else:
            settings["text_labels"] = prompt["text"]
            found = self.processor.post_process_grounded_object_detection(outputs, **settings)[0]
            kinds = [PROMPTED[label] for label in found["text_labels"]]
        rows = zip(kinds, found["scores"].tolist(), found["boxes"].tolist(), strict=True)
        return [Detection(kind, score, tuple(box)) for kind, score, box in rows if kind]

    def _likeliest_words(self, logits: torch.Tensor, ids: torch.Tensor) -> list[str | None]:
        """Grounding DINO scores each token of the prompt. Its own labels join all likely ones, as in "car truck"."""
        scores, tokens = logits.sigmoid().max(dim=1)
        stop = self.processor.tokenizer.convert_tokens_to_ids(".")
        words = (ids == stop).cumsum(0) - (ids == stop).long()
        kinds = dict(enumerate(PROMPTED.values()))
        return [kinds.get(word) for word in words[tokens[scores > self.min_score]].tolist()]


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
        self.dtype, config = fast_dtype(device), self.model.config
        if pixels and config.model_type in ("sam", "sam_hq") and pixels < config.vision_config.image_size:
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


class Depth:
    def __init__(self, flag: str, name: str, device: torch.device) -> None:
        config = read_config(flag, name)
        if config.model_type not in ALWAYS_METRIC and getattr(config, "depth_estimation_type", None) != "metric":
            raise UserError(
                f"{flag} {name}: does not give depth in metres. Name a metric model, such as "
                "depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf, or leave the option out."
            )
        self.processor, self.model = load(transformers.AutoModelForDepthEstimation, flag, name, device)

    @torch.inference_mode()
    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """Metres ahead of the camera, for each pixel."""
        outputs = self.model(**self.processor(images=Image.fromarray(frame), return_tensors="pt").to(self.model.device))
        sizes = {"target_sizes": [frame.shape[:2]]}
        if self.model.config.model_type == "zoedepth":  # It pads the frame, and must know by how much.
            sizes["source_sizes"] = sizes["target_sizes"]
        return self.processor.post_process_depth_estimation(outputs, **sizes)[0]["predicted_depth"].cpu().numpy()
