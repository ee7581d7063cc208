"""Every video model on the meta device, which stands in for a GPU.

Its tensors have no values, so a step fails if it reads one, for which a GPU would make the host wait.
"""

from contextlib import nullcontext
from dataclasses import replace

import lightning as L
import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.utilities import move_data_to_device
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from roadrisk.datamodules import SimulatedTableDataModule, VideosDataModule
from roadrisk.datamodules.source import find_source
from roadrisk.datamodules.video.batches import TrainingSet
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.windows import Span
from roadrisk.inference.video.step import Step
from roadrisk.lightning_modules import MLP, find_model
from roadrisk.lightning_modules.baselines.cnn import AveragePool
from roadrisk.lightning_modules.severity.layers import Float32LSTM
from tests import models

BRIEF = {"accelerator": "cpu", "max_steps": 1, "barebones": True}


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


@pytest.mark.parametrize("architecture", ["mlp", "cnn", "transformer", "mobilenet-transformer", "cnn-xgboost"])
def test_a_table_model_s_step_never_waits_either(architecture):
    data = SimulatedTableDataModule(rows=200)
    data.setup("fit")
    module, batch = models.build(architecture, {}, data.fit_inputs()), next(iter(data.train_dataloader()))
    network, x = module.network.to("meta"), batch.x.to("meta")
    with NothingFromTheHost():
        assert network(x).is_meta


def test_float16_gradients_are_unscaled_before_they_are_clipped_in_a_fused_step():
    def first_moment(**options):
        trainer = L.Trainer(**BRIEF, gradient_clip_val=1e-3, **options)
        trainer.fit(MLP(dropout=0), datamodule=SimulatedTableDataModule(rows=200, seed=0))
        assert trainer.optimizers[0].defaults["fused"]
        return torch.cat([state["exp_avg"].flatten() for state in trainer.optimizers[0].state.values()]).norm().item()

    scaled = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256))
    assert first_moment(plugins=[scaled]) == pytest.approx(first_moment(), rel=0.01)


def test_an_lstm_stays_in_float32_under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        assert Float32LSTM(2, 2)(torch.ones(3, 1, 2).bfloat16())[0].dtype == torch.float32


@pytest.mark.parametrize("side", [1, 3, 4, 7])
def test_the_cnn_pools_as_torch_does(side):
    x = torch.randn(2, 3, side, side)
    torch.testing.assert_close(AveragePool(side, 4)(x), torch.nn.AdaptiveAvgPool2d(4)(x))


@pytest.mark.parametrize("architecture", ["camera", "dsa-rnn", "ear", "looming"])
def test_a_compiled_model_is_one_graph_and_learns_the_same(architecture, tiny_models, scenes):
    """Tracing, without the minutes that generating code takes. `make check-gpu` does that too."""
    graphs, weights = [], []
    for compiled in (False, True):
        module = find_model(architecture)(**tiny_models[architecture], compile=compiled)
        data = VideosDataModule(scenes, size=64, window_s=1, rate=2, batch_size=2, augment=False, seed=0)
        with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph):
            L.Trainer(**BRIEF).fit(module, datamodule=data)
        weights.append(module.network.state_dict())
    torch.testing.assert_close(*weights)
    assert len(graphs) == 1
