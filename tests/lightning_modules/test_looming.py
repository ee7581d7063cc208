"""Motion cues against flows that are known, and the losses of looming and AdaLEA against their formulas."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from roadrisk import UserError
from roadrisk.datamodules.source import find_source
from roadrisk.datamodules.video.batches import ScoringSet, TrainingSet
from roadrisk.datamodules.video.cache import Entry
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.motion import FLOW_STEPS, FLOW_UNIT, STILL, with_motion
from roadrisk.datamodules.video.records import ListedWindow
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.datamodules.video.windows import Span
from roadrisk.lightning_modules.looming.cues import GRADIENT, SPEED, centres, motion_cues, without_ego_motion
from tests import models
from tests.footage import save

SPEED_CUE, OWN_SPEED_CUE, EXPANSION_CUE = 0, 1, 5


def cues_of(warp):
    """Of a texture that `warp` moves, at 5 frames a second."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8), (0, 0), 2)
    texture = cv2.normalize(texture, None, 0, 255, cv2.NORM_MINMAX)
    moved = cv2.warpAffine(texture, np.float32(warp), (224, 224), borderMode=cv2.BORDER_REFLECT)
    frames = with_motion(np.stack([texture, moved]))
    assert (frames[0, ..., 3:] == STILL).all() and np.array_equal(frames[1, ..., :3], moved)
    return frames[1, 40:-40, 40:-40, 3:], motion_cues(torch.from_numpy(frames[1:, ..., 3:]), 5)[0, :, 10:-10, 10:-10]


def test_a_pan_is_found_and_counts_as_the_cameras_own_motion():
    planes, cues = cues_of([[1, 0, 6], [0, 1, -3]])
    pixels = FLOW_UNIT * np.sinh((np.median(planes[..., :2], axis=(0, 1)) - STILL) / FLOW_STEPS)
    np.testing.assert_allclose(pixels, [6, -3], rtol=0.05)
    speed, own = (cues[i].expm1().median() * SPEED for i in (SPEED_CUE, OWN_SPEED_CUE))
    assert speed == pytest.approx(math.hypot(6, 3) / 112 * 5, rel=0.05) and own < speed / 20


def test_expansion_gives_the_time_to_contact():
    """A wall that is 2 s away was smaller by a tenth 0.2 s before."""
    cues = cues_of(cv2.getRotationMatrix2D((111.5, 111.5), 0, 1.1))[1]
    assert 2 / (cues[EXPANSION_CUE].expm1().mean() * GRADIENT) == pytest.approx(2.2, rel=0.1)


def test_a_road_user_stands_out_from_any_affine_flow():
    x, mix = centres(56), torch.randn(8, 2, 3, generator=torch.Generator().manual_seed(0))
    ego = torch.einsum("nck,kyx->ncyx", mix, torch.stack([torch.ones(56, 56), x.expand(56, 56), x.expand(56, 56).T]))
    own = torch.zeros_like(ego)
    own[:, 0, 25:40, 10:25] = 1
    torch.testing.assert_close(without_ego_motion(ego + own), own, atol=0.02, rtol=0)


def test_no_cue_knows_left_from_right():
    planes = torch.randint(90, 167, (2, 64, 64, 4), generator=torch.Generator().manual_seed(0))
    mirrored = planes.flip(2)
    mirrored[..., 0] = 2 * STILL - mirrored[..., 0]
    torch.testing.assert_close(motion_cues(mirrored, 5).flip(3), motion_cues(planes, 5), atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def moving(scenes):
    source = find_source("videos")(root=scenes, size=64, motion=True, augment=False)
    return source, [video for video in prepare(source, source.read(0)).videos if video.record.events]


def test_a_lost_or_augmented_frame_has_the_motion_of_what_the_model_sees(moving):
    source, videos = moving
    dropped = ScoringSet(videos, source, drop=0.5)[0].frames.numpy()
    held = (dropped[1:, ..., :3] == dropped[:-1, ..., :3]).all(axis=(1, 2, 3))
    assert held.any() and (dropped[1:][held][..., 3:] == STILL).all()
    cropped = TrainingSet(videos, replace(source, augment=True))[[(Span(0, 2, 8, (), ""), 1)]].frames.numpy()
    for frames in (dropped, cropped, videos[0].frames(0, 8)):
        assert np.array_equal(frames, with_motion(frames))


def test_a_window_within_a_video_keeps_its_first_motion_when_frames_may_be_lost(moving):
    source, (video, *_) = moving
    videos = [replace(video, record=replace(video.record, windows=(ListedWindow(1.0, 3.0, None, ""),)))]
    cached, afresh = (ScoringSet(videos, source, drop=drop)[0].frames for drop in (0, 1e-9))
    assert (cached[0, ..., 3:] != STILL).any() and torch.equal(cached, afresh)


@pytest.mark.parametrize("bilateral", [False, True])
def test_cached_motion_depends_on_no_later_frame(bilateral, tmp_path):
    """The audit cuts videos after they are cached, so it could not see this. At 15 fps, every third frame is taken."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (64, 128, 3), np.uint8), (0, 0), 2)
    whole = np.stack([texture[:, t : t + 64] for t in range(24)])
    films = {"whole": whole, "cut": whole[:10], "changed": np.concatenate([whole[:10], 255 - whole[10:]])}
    cached = {}
    for name, frames in films.items():
        save(tmp_path / name, frames)
        spec = FrameSpec(64, bilateral=bilateral, motion=True)
        entry = Entry(tmp_path / "cache", tmp_path / name, 15, "frames", spec)
        cached[name] = entry.read(0, entry.build().count)
    assert len(cached["cut"]) == 4 and (cached["cut"][-1, ..., 3] != STILL).any()
    for name in ("whole", "changed"):
        assert np.array_equal(cached[name][:4], cached["cut"])
    assert not np.array_equal(cached["whole"][4, ..., 3:], cached["changed"][4, ..., 3:])


@pytest.mark.parametrize("architecture", ["looming", "dsa-rnn"])
def test_a_trailing_window_is_scored_as_that_window_alone(architecture, moving, tiny_models):
    torch.manual_seed(0)
    spec = replace(moving[0].frames, motion=architecture == "looming")
    network = models.build(architecture, tiny_models[architecture], spec).network.eval().requires_grad_(False)
    for weight in (w for name, w in network.named_parameters() if not name.startswith("frames")):
        weight.normal_(0, 0.3)
    frames = torch.from_numpy(moving[1][0].frames(0, 14))[..., : spec.shape[2]]
    features, ends = network.encode(frames, None, None, maps=False).features, torch.arange(14)
    alone = torch.stack([network.head(features[None, max(0, end - 7) : end + 1])[0, -1] for end in range(14)])
    torch.testing.assert_close(network.trailing_states(features, (ends - 7).clamp(min=0), ends, 8), alone)


def test_a_model_says_whether_it_needs_motion(moving, tiny_models):
    for architecture, motion in (("looming", False), ("dsa-rnn", True)):
        with pytest.raises(UserError, match=f"needs --data.motion {str(not motion).lower()}"):
            models.build(architecture, tiny_models[architecture], replace(moving[0].frames, motion=motion))


def test_adalea_counts_a_frame_in_full_as_far_back_as_the_model_has_warned(moving, tiny_models):
    source, videos = moving
    batch = TrainingSet(videos, replace(source, labels="window"))[[(Span(0, 0, 30, videos[0].record.events, ""), 0)]]
    module = models.build("looming", tiny_models["looming"] | {"adalea": True}, source.frames)
    module.reached_lead_s.fill_(0.7)
    expected = [math.exp(-max(0, 20 * lead - 20 * 0.7 - 5)) for lead in batch.lead_s.tolist()]
    assert min(expected) < 0.01
    np.testing.assert_allclose(module.frame_weights(batch), expected, rtol=1e-4)
    normal = TrainingSet(videos, source)[[(Span(0, 0, 30, (), ""), 0)]]
    assert module.frame_weights(normal).eq(1).all()
