"""The alerts with tiny random models of the real classes."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from roadrisk.alerts.language import Facts, LanguageModel
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.pipeline import GeoContext
from roadrisk.alerts.pretrained import Detector, Segmenter, box_mask
from roadrisk.core.errors import UserError
from tests import tiny_models as tiny

CPU = torch.device("cpu")
FRAME = np.random.default_rng(0).integers(0, 256, (90, 160, 3), np.uint8)


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    builds = {"detector": tiny.detr, "segmenter": tiny.sam, "depth": tiny.depth_anything}
    return {job: tiny.save(folder, build) for job, build in (builds | {"language_model": tiny.smol_vlm}).items()}


@pytest.fixture(scope="module")
def geo(names):
    return GeoContext(GeoOptions(**names, segmenter_px=64, device="cpu"))


def test_an_alert_has_the_depth_models_metres_and_a_plain_sentence_in_place_of_nonsense(geo):
    alert = json.loads(json.dumps(geo.alert(FRAME[:, ::-1], None, np.float32(0.75)).plain()))
    assert alert["nearest_m"] == pytest.approx(10, abs=0.1) and 10 < alert["distance_m"] < 13
    assert alert["text"] == f"Car {alert['distance_m']:.0f} m straight ahead"
    assert (alert["object"], alert["side"], alert["risk"], alert["chosen_by"]) == ("car", "ahead", 0.75, "path")
    assert alert["worded_by"] == "template" and alert["rejected"] is not None
    assert alert["box"] == pytest.approx([40, 22, 120, 68], abs=2)
    assert all(34 <= x <= 126 and 18 <= y <= 72 for x, y in alert["outline"])


def test_an_answer_that_agrees_is_kept(geo, monkeypatch):
    monkeypatch.setattr(geo.language, "say", lambda seen, facts: [f"Caution: {facts[0].sentence}!"])
    risk_map = np.zeros((64, 64))
    risk_map[16:48, 16:48] = 1 / 1024
    alert = geo.alert(FRAME, risk_map, 0.9)
    assert alert.text.startswith("Caution: Car") and (alert.worded_by, alert.chosen_by) == (
        "language model",
        "risk map",
    )


def test_without_a_road_user_the_facts_are_null(names, geo):
    blind = GeoContext(GeoOptions(names["detector"], None, None, None, min_score=1))
    alert = blind.alert(FRAME, None, 0.6).plain()
    assert blind.road_users(FRAME) == [] and "no road user" in alert["text"]
    assert alert.keys() == geo.alert(FRAME, None, 0.6).plain().keys()
    assert {key for key, value in alert.items() if value is not None} == {"text", "risk", "worded_by"}


@pytest.mark.parametrize(("build", "settings"), [(tiny.grounding_dino, {}), (tiny.owl, {}), (tiny.detr, {"timm": 1})])
def test_other_detectors_find_road_users(tmp_path, build, settings):
    users = GeoContext(GeoOptions(tiny.save(tmp_path, build, **settings), None, None, None, min_score=0)).road_users(
        FRAME
    )
    assert users and all(user.distance_m > 0 and user.mask.shape == FRAME.shape[:2] for user in users)


def test_grounding_dinos_likeliest_token_names_the_kind(tmp_path):
    detector = Detector("--geo.detector", tiny.save(tmp_path, tiny.grounding_dino), 0.5, CPU)
    tokenizer, forward = detector.processor.tokenizer, detector.model.forward

    def sure(**inputs):
        outputs, tokens = forward(**inputs), tokenizer.convert_ids_to_tokens(inputs["input_ids"][0])
        outputs.logits.fill_(-9)
        for query, token, logit in [(0, "person", 3), (2, "##cycle", 2), (5, "car", 1), (5, "truck", 2)]:
            outputs.logits[0, query, tokens.index(token)] = logit
        return outputs

    detector.model.forward = sure
    assert [found.kind for found in detector(FRAME)[:3]] == ["pedestrian", "motorcycle", "truck"]


@pytest.mark.parametrize(("family", "pixels"), [("Sam", None), ("Sam", 70), ("SamHQ", 64)])
def test_masks_stay_at_their_boxes(tmp_path, family, pixels):
    boxes = [(100, 40, 130, 80), (70, 50, 90, 60)]
    masks = Segmenter(tiny.save(tmp_path, tiny.sam, family), pixels, CPU)(FRAME, boxes)
    for box, mask in zip(boxes, masks, strict=True):
        assert mask.any() and not (mask & ~box_mask(box, FRAME.shape, 0.05)).any()


@pytest.mark.parametrize("build", [tiny.smol_vlm, tiny.llava])
def test_the_loss_is_that_of_transformers_own_path_whatever_shares_the_batch(tmp_path, build):
    language = LanguageModel("--geo.language_model", tiny.save(tmp_path, build), CPU, torch.float32)
    facts, expected = [Facts("car", 12, "ahead"), Facts("motorcyclist", 3.4, "right")], []
    for one in facts:
        prompt = f"user:<image>{one.question}<end_of_utterance>assistant:"
        text = f"{prompt}{one.sentence}<end_of_utterance>"
        inputs = language.processor(text=[text], images=[[Image.fromarray(FRAME)]], return_tensors="pt")
        labels = inputs["input_ids"].clone()
        labels[:, : -len(one.sentence) - 1] = -100
        expected.append(language.model(**inputs, labels=labels).loss.item())
    seen = [language.see(FRAME)] * 2
    assert language.loss(seen, facts).tolist() == pytest.approx(expected, abs=1e-5)
    assert language.say(seen, facts)[0] == language.say(seen[:1], facts[:1])[0]
    assert not torch.equal(seen[0], language.see(255 - FRAME))


def test_models_that_cannot_do_the_job_are_refused(tmp_path, names):
    wrong = [
        ({"depth": tiny.save(tmp_path, tiny.depth_anything, "relative")}, "--geo.depth .* not give depth in metres"),
        ({"detector": tiny.save(tmp_path, tiny.detr, ("table",))}, "none of its classes is a road user"),
        ({"detector": names["segmenter"]}, "--geo.detector .* cannot load"),
        ({"segmenter": str(tmp_path / "absent")}, "--geo.segmenter .* no such folder"),
        ({"language_model": names["detector"]}, "--geo.language_model .* cannot load"),
        ({"device": "abacus"}, "no such device"),
        ({"fov_deg": 180}, "--geo.fov_deg"),
    ]
    for options, message in wrong:
        with pytest.raises(UserError, match=message):
            GeoContext(
                GeoOptions(**{"detector": names["detector"], "segmenter": None, "language_model": None} | options)
            )
