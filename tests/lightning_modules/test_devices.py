"""Every video model on the meta device, which stands in for a GPU.

Its tensors have no values, so a step fails if it reads one, for which a GPU would make the host wait.
"""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from roadrisk.datamodules.source import find_source
from roadrisk.datamodules.video.batches import TrainingSet
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.windows import Span
from roadrisk.inference.video.step import Step
from roadrisk.lightning_modules import find_model
from tests import models


class NothingFromTheHost(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        on_host = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.is_cpu]
        assert not on_host and function not in (torch.tensor, torch.Tensor.new_tensor), function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("architecture", ["camera", "dsa-rnn", "ear", "looming"])
def test_a_step_keeps_to_its_device_and_never_waits_for_it(architecture, tiny_models, scenes, monkeypatch):
    motion = find_model(architecture).MOTION
    source = find_source("videos")(root=scenes, size=64, window_s=1, motion=motion, augment=False)
    catalog = source.read(0)
    videos = prepare(source, replace(catalog, records=catalog.records[:1])).videos
    batch = move_data_to_device(TrainingSet(videos, source)[[(Span(0, 0, n, (), ""), 0) for n in (2, 3)]], "meta")
    module = models.build(architecture, tiny_models[architecture] | {"adalea": True}, source.frames)
    module.adapt(text=False, gaze=True)
    step = Step([module.eval()], maps=True).to("meta")
    module.to("meta")
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())  # It refuses that device.
    with NothingFromTheHost():
        assert all(output.is_meta for output in step(batch.frames, *step.start()).values())
        assert batch.given_gaze is not None and module.train().losses(batch)["loss"].is_meta
