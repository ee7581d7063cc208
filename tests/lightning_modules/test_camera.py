import itertools
import math
from dataclasses import replace

import pytest
import torch
from scipy.stats import entropy as scipy_entropy
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from roadrisk.datamodules.video.batches import ScoringBatch, TrainingBatch
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.network import Decision
from roadrisk.lightning_modules.camera.fusion import AdaptiveHierarchicalFusion, BasisProjection
from roadrisk.lightning_modules.camera.network import AdaptiveThreshold, entropy
from roadrisk.lightning_modules.camera.temporal import BiGRU
from tests import models

FRAMES = FrameSpec(size=64, rate=5, window_s=1)
PAPER = {"read_ahead": True, "map_evidence": False, "freeze_backbone": False}
VARIANTS = [{}, {"mfe": False}, {"ahf": False}, {"bigru": False}, {"adaptive_threshold": False}, PAPER]


@pytest.fixture
def build(tiny_models):
    def make(gaze=True, **options):
        torch.manual_seed(0)
        module = models.build("camera", tiny_models["camera"] | options, FRAMES)
        module.adapt(text=True, gaze=gaze)
        module.network.backbone.standardise(pictures(8))
        return module

    return make


def pictures(count, seed=0):
    return torch.randint(0, 256, (count, 64, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))


def training_batch(lengths, gaze=True):
    frames, window = pictures(sum(lengths)), torch.repeat_interleave(torch.tensor(lengths))
    ones, target = torch.ones(len(frames)), (frames[:, 0, 0, 0] > 127).float()
    given = frames[..., 1] if gaze else None
    return TrainingBatch(
        frames, frames[..., 0], target, ones, ones, ones / len(ones), window, lengths, ["a car", ""], given
    )


@torch.no_grad()
def score(module, frames, gaze=None, sentence=""):
    return module.eval().score(ScoringBatch(frames, sentence, False, 0, [(0, len(frames))], [], gaze), maps=True)


@pytest.mark.parametrize("gaze", [True, False])
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_every_trained_parameter_gets_a_gradient(build, options, gaze):
    module = build(gaze, **options).train()
    module.losses(training_batch([5, 3], gaze))["loss"].backward()
    trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
    # A new ResNet's residual branches end in a zero.
    assert [n for n, p in trained.items() if p.grad is None or not (p.grad.any() or "backbone" in n)] == []


@pytest.mark.parametrize("options", VARIANTS[:4], ids=str)
def test_score_threshold_and_map_see_the_trailing_window_only(build, options):
    module, frames = build(**options), pictures(12)
    whole = score(module, frames)
    for end in (1, 3, 6, 12):
        alone = score(module, frames[max(0, end - 5) : end])
        torch.testing.assert_close([x[0][-1] for x in alone[:3]], [x[0][end - 1] for x in whole[:3]], atol=1e-5, rtol=0)


def test_reading_ahead_sees_the_rest_of_its_window_and_no_further(build):
    module, frames = build(read_ahead=True), pictures(12)
    other = frames.clone()
    other[8] = 0
    moved = (score(module, frames).risks[0] - score(module, other).risks[0]).abs() > 1e-7
    assert moved.tolist() == [False] * 5 + [True] * 7


def test_text_and_gaze_matter_but_the_map_is_never_given_the_gaze(build):
    module, frames = build(), pictures(3)
    blind, with_gaze = score(module, frames), score(module, frames, frames[..., 0])
    assert not torch.equal(blind.risks[0], with_gaze.risks[0])
    assert not torch.equal(blind.risks[0], score(module, frames, sentence="a car").risks[0])
    assert torch.equal(blind.maps[0], with_gaze.maps[0])
    torch.testing.assert_close(score(module, frames, frames[..., 0] * 0)[:2], blind[:2], atol=1e-6, rtol=0)


@pytest.mark.parametrize("ahead", [False, True])
def test_the_bigru_equals_torchs(ahead):
    ours, theirs, x = (
        BiGRU(6, 4, reads_ahead=ahead),
        torch.nn.GRU(6, 4, batch_first=True, bidirectional=True),
        torch.randn(3, 5, 6),
    )
    reverse = {f"{name}_reverse": weight for name, weight in ours.backwards.state_dict().items()}
    theirs.load_state_dict(ours.forwards.state_dict() | reverse)
    for t in range(5):
        states, final = theirs(x[:, : t + 1])
        so_far = states[:, t] if ahead else torch.cat(list(final), dim=1)
        torch.testing.assert_close(ours.at(x, torch.full((3,), t)), so_far)
        torch.testing.assert_close(ours(x)[:, t], theirs(x)[0][:, t] if ahead else so_far)


def test_fusion_equals_equations_2_and_3():
    def project(layer: BasisProjection, x):
        alpha = layer.mix(x.mean(dim=(1, 2))).softmax(dim=1)
        return sum(alpha[:, k, None, None, None] * (x @ basis) for k, basis in enumerate(layer.bases))

    fusion, maps = AdaptiveHierarchicalFusion(16), list(torch.randn(3, 2, 4, 4, 16))
    beta = fusion.coat(torch.stack([x.mean(dim=(1, 2)) for x in maps], dim=1))
    fused = sum(
        beta[:, i, j, None, None] * F.cosine_similarity(maps[i], maps[j], dim=-1)[..., None] * maps[i]
        for i, j in itertools.product(range(3), repeat=2)
    )
    expected = project(fusion.visual, fused), project(fusion.context, fused).mean(dim=(1, 2))
    torch.testing.assert_close(fusion(maps), expected, atol=1e-4, rtol=0)


def test_the_threshold_stays_between_its_limits():
    threshold, spread = AdaptiveThreshold(), torch.tensor([1.0, 0.0])
    threshold.free.data.fill_(50)
    tau = threshold(spread, torch.tensor([[0.0], [1e6]])).sigmoid()
    torch.testing.assert_close(tau, torch.tensor([0.7, 0.3]))
    weights = torch.rand(3, 64 * 64) ** 8
    assert entropy(weights).tolist() == pytest.approx(scipy_entropy(weights, axis=1) / math.log(4096), abs=1e-5)


def test_the_losses_are_those_of_equation_10(build):
    module, batch = build(gaze_weight=0.5).eval(), training_batch([2, 2])
    logit, shift = torch.tensor([-1.0, 2, 0.5, 0.5]), torch.tensor([0.1, -0.2, 0, 0.3])
    losses = module.frame_losses(batch, Decision(logit, None, shift), torch.ones(4))
    torch.testing.assert_close(losses["focal_loss"], sigmoid_focal_loss(logit - shift, batch.target, alpha=-1))
    jump = float(logit[1].sigmoid() - logit[0].sigmoid())
    assert losses["smooth_loss"].tolist() == pytest.approx([0, jump**2, 0, 0])  # None from one window to the next.
    total = module.losses(batch)
    torch.testing.assert_close(
        total["loss"], total["focal_loss"] + 0.5 * total["gaze_loss"] + 0.1 * total["smooth_loss"]
    )


def test_extracted_features_stand_in_for_frames(build):
    module, batch = build().eval(), training_batch([3, 2])
    cached = replace(batch, frames=module.network.backbone.extract(batch.frames).half())
    torch.testing.assert_close(module.losses(cached), module.losses(batch), atol=1e-3, rtol=0)
