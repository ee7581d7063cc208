"""Finding road users with a pretrained detector."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from roadrisk.alerts.boxes import Detection
from roadrisk.alerts.loading import fast_dtype, load, read_config
from roadrisk.core.errors import UserError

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
        auto = (
            transformers.AutoModelForZeroShotObjectDetection
            if self.prompted
            else transformers.AutoModelForObjectDetection
        )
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
            found = self.processor.post_process_grounded_object_detection(
                outputs, text_labels=prompt["text"], **settings
            )[0]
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
