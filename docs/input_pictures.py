"""Draw a model's inputs, as two of the papers do.

python docs/input_pictures.py VIDEO OUT.png      EAR's Figure 3: a frame before and after the bilateral filter
python docs/input_pictures.py STATS19 OUT.png    MobileNetV3-Transformer's Figure 2: a record's field for each class
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from roadrisk.datamodules import Stats19DataModule
from roadrisk.datamodules.video.cache import Preparation
from roadrisk.datamodules.video.decoding import Decoder
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.severity.fields import FieldImage


def filtered(video: Path) -> dict[str, np.ndarray]:
    frame = next(Decoder(video, None).at_rate(1, FrameSpec.size))
    return {"original": frame, "bilateral filter": Preparation(FrameSpec())(frame)}


def fields(folder: Path) -> dict[str, np.ndarray]:
    data = Stats19DataModule(folder, scaling="range")
    data.setup("fit")
    inputs, rows = data.fit_inputs(), data.splits["train"].unique("label", keep="first").sort("label")
    images = FieldImage("gasf", inputs.variables, 0)(torch.from_numpy(inputs.preprocessing.apply(rows)))
    return dict(zip(inputs.classes, images[:, 0].numpy(), strict=True))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    source = Path(sys.argv[1])
    pictures = fields(source) if source.is_dir() else filtered(source)
    figure = Figure((4 * len(pictures), 4.2), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(1, len(pictures)), pictures.items(), strict=True):
        axes.imshow(picture, vmin=-1, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(sys.argv[2])
