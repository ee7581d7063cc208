"""Distance from a metric depth model."""

import numpy as np
import torch
import transformers
from PIL import Image

from roadrisk.alerts.loading import load, read_config
from roadrisk.core.errors import UserError

ALWAYS_METRIC = ("zoedepth", "depth_pro", "glpn")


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
