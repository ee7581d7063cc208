"""What every video recipe promises, on every video reader."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

from roadrisk.core.registry import public_names
from roadrisk.datamodules.source import find_source
from roadrisk.datamodules.video.batches import ScoringSet, TrainingSet
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.windows import WindowDraw
from roadrisk.experiments.config import packaged_recipes, read_recipe
from roadrisk.lightning_modules import checkpoints, find_model
from tests import models
from tests.public_layouts import WRITERS

RECIPES = [r for r in packaged_recipes() if find_model(read_recipe(r)["architecture"]).task == "anticipation"]
READERS = sorted(public_names(["roadrisk.datamodules.video.readers"]))


@pytest.fixture(scope="module", params=READERS)
def dataset(request, tmp_path_factory):
    """A reader's options, and its videos."""
    if request.param == "simulated":
        options = {"scenes": 4}
    else:
        flags = WRITERS[request.param](tmp_path_factory.mktemp(request.param) / "data")
        options = {k.removeprefix("--data."): v for k, v in (flag.split("=", 1) for flag in flags[1:])}
        options = {key: Path(value) for key, value in options.items()}
    source = find_source(request.param)(**options, size=64, window_s=1, text_dropout=0, gaze_dropout=0)
    return source, cache(lambda motion: prepare(replace(source, motion=motion), source.read(0)).videos)


@torch.no_grad()
def risk(module, batch):
    return module.eval().score(replace(batch, spans=[(0, len(batch.frames))]), maps=False).risks[0]


@pytest.mark.parametrize("given", [False, True], ids=["blind", "text and gaze"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_causal_alone_in_its_batch_and_the_same_when_loaded(recipe, given, dataset, tiny_models, tmp_path):
    recipe = read_recipe(recipe)
    source = replace(dataset[0], text=given, gaze=given, motion=recipe["data"].get("motion", False))
    videos = dataset[1](source.motion)
    torch.manual_seed(0)
    options = recipe["model"] | tiny_models[recipe["architecture"]]
    module = models.build(recipe["architecture"], options, source.frames)
    training = TrainingSet(videos, source)
    module.adapt(text=True, gaze=training.has_gaze)
    windows = [(span, 0) for span in WindowDraw(videos, source.frames).draw(np.random.default_rng(0))[:2]]
    module.train().losses(training[windows])["loss"].backward()
    assert [name for name, p in module.named_parameters() if p.requires_grad and p.grad is None] == []
    torch.optim.SGD(module.parameters(), 0.01).step()

    with torch.no_grad():
        together, first, second = (
            module.eval().losses(training[w])["loss"] for w in (windows, windows[:1], windows[1:])
        )
    torch.testing.assert_close(together, (first + second) / 2)

    batch = ScoringSet(videos, source)[0]
    gaze = None if batch.given_gaze is None else batch.given_gaze[:8]
    assert (gaze is not None, bool(batch.sentence)) == (given and batch.has_gaze, given and bool(videos[0].record.text))
    batch = replace(batch, frames=batch.frames[:8], given_gaze=gaze)
    scores = risk(module, batch)
    for later in (batch.frames, gaze):
        if later is not None:
            later[6:] = torch.randint_like(later[6:], 256)
    changed = risk(module, batch)
    torch.testing.assert_close(changed[:6], scores[:6], atol=1e-6, rtol=0)
    assert (changed[6:] - scores[6:]).abs().max() > 1e-7

    checkpoint = {"state_dict": module.state_dict()}
    module.on_save_checkpoint(checkpoint)
    torch.save(checkpoint, tmp_path / "model.ckpt")
    assert torch.equal(risk(checkpoints.load(tmp_path / "model.ckpt"), batch), changed)
