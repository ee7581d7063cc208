"""`roadrisk export`: one step of a video model as ONNX, checked against the model, with its preprocessing."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.core.files import atomic
from roadrisk.datamodules.video.cache import BILATERAL
from roadrisk.datamodules.video.motion import FLOW_STEPS, FLOW_UNIT, STILL
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.inference.video.predictor import VideoPredictor
from roadrisk.inference.video.step import Step

FORMAT, OPSET = 1, 18
INPUTS = ("frame", "memory", "seen")
TYPES = {"tensor(float)": "float32", "tensor(uint8)": "uint8", "tensor(int64)": "int64"}
TOLERANCE = 1e-3
MOTION_STEPS = (
    "With `now` and `before` as this frame and the last in grey (COLOR_RGB2GRAY), find `back` = calc(now, before) "
    "by OpenCV's DISOpticalFlow with PRESET_FAST, and `warped`, which is `before` remapped by it (INTER_LINEAR, "
    "WARP_RELATIVE_MAP, BORDER_REPLICATE).",
    f"Add four channels: {STILL} - {FLOW_STEPS:g} * asinh(back / {FLOW_UNIT:g}) for x and y, rounded and clipped; "
    f"{STILL} + |now - warped| // 2; and {STILL} + |now - before| // 2. In the first frame all are {STILL}.",
)


def _convert(step: Step, frame: torch.Tensor) -> Any:
    for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    example = frame, *step.start()
    with warnings.catch_warnings(action="ignore"):
        try:
            program = torch.onnx.export(
                step, example, input_names=INPUTS, output_names=list(step(*example)), opset_version=OPSET, verbose=False
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise UserError(f"This model has a step that ONNX cannot express: {cause}") from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # The exporter notes the exporting machine's source paths there.
        node.ClearField("metadata_props")
    return model.SerializeToString()


def _largest_difference(step: Step, session: Any, frames: torch.Tensor) -> float:
    expected, state, worst = step(frames, *step.start()), [x.numpy() for x in step.start()], 0.0
    for i, frame in enumerate(frames.split(1)):
        outputs = session.run(None, dict(zip(INPUTS, [frame.numpy(), *state], strict=True)))
        state = outputs[-2:]
        for name, value in zip(("risk", "threshold"), outputs, strict=False):
            worst = float(np.maximum(worst, abs(value.item() - expected[name][i].item())))
    return worst


def _describe(step: Step, session: Any, notes: list[str]) -> dict[str, Any]:
    spec = step.frames
    return {
        "format": FORMAT,
        "rate": spec.rate,
        "size": spec.size,
        "window": spec.window,
        "bilateral": dict(zip(("d", "sigmaColor", "sigmaSpace"), BILATERAL, strict=True)) if spec.bilateral else None,
        "steps": [
            f"Every {1 / spec.rate:g} s from the first frame on, take the frame that is on screen, upright and as RGB.",
            f"Resize all of it to {spec.size} x {spec.size} with OpenCV's INTER_AREA, whatever its aspect ratio.",
            *(["Apply OpenCV's bilateralFilter with the arguments under `bilateral`."] if spec.bilateral else []),
            *(MOTION_STEPS if spec.motion else []),
            "Pass it as `frame`, in uint8. The model normalises it.",
            "`memory` and `seen` start as zeros, and are then the last call's `next_memory` and `next_seen`.",
            "An alarm is `risk` >= `threshold`.",
        ],
        **{
            side: {port.name: {"shape": port.shape, "type": TYPES[port.type]} for port in ports}
            for side, ports in (("inputs", session.get_inputs()), ("outputs", session.get_outputs()))
        },
        "notes": notes,
    }


def export(predictor: VideoPredictor, out: Path) -> None:
    import onnxruntime

    step = Step(predictor.modules, maps=True).cpu().eval()
    size, generator = step.frames.size, torch.Generator().manual_seed(0)
    shape = step.frames.window + 3, 8, 8, step.frames.shape[2]
    blocks = torch.randint(0, 256, shape, dtype=torch.uint8, generator=generator)
    frames = blocks.repeat_interleave(size // 8, dim=1).repeat_interleave(size // 8, dim=2)
    say("Converting the model.")
    model = _convert(step, frames[:1])
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    if not (difference := _largest_difference(step, session, frames)) <= TOLERANCE:
        raise UserError(f"onnxruntime's scores differ from the model's by {difference:.2g}, so nothing is written.")
    out.mkdir(parents=True, exist_ok=True)
    with atomic(out / "model.onnx") as partial:
        partial.write_bytes(model)
    RunFolder(out).write("model.json", _describe(step, session, predictor.notes))
    for note in predictor.notes:
        say(note, "yellow")
    print(f"{out / 'model.onnx'}: {len(model) / 1e6:.1f} MB, and within {difference:.0e} of the model in onnxruntime.")
    print(f"{out / 'model.json'} says how to call it.")
