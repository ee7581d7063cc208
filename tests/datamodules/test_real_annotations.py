import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from roadrisk.datamodules.video.clock import ticks_before
from roadrisk.datamodules.video.lotvs.folders import OLD_NUMBERING
from roadrisk.datamodules.video.readers.cap import Cap
from roadrisk.datamodules.video.readers.ccd import Ccd
from roadrisk.datamodules.video.readers.dada import Dada
from roadrisk.datamodules.video.readers.videos import Videos
from roadrisk.metrics.anticipation_results import score_table


@pytest.fixture
def data(shared):
    return shared / "data/video"


def test_the_counts(cli, data):
    def summary(dataset, folder, *flags):
        return json.loads(cli("data", dataset, "--data.root", data / folder, "--json", *flags))

    mini = summary("cap", "cap_mini")
    assert {name: (s["positive"], s["negative"]) for name, s in mini["splits"].items()} == {
        "train": (1779, 1534),
        "test": (587, 223),
    }
    assert (mini["missing"], summary("cap", "cap_mini", "--data.dada", data / "dada2000")["missing"]) == (597, 584)
    assert summary("cap", "cap_mini", "--data.test_list=testing-text.txt")["splits"]["test"]["positive"] == 593
    assert (summary("cap", "mm_au")["videos"], summary("dada", "mm_au")["videos"]) == (9768, 1962)
    assert (summary("videos", "dada2000")["events"], summary("videos", "normal_driving")["videos"]) == (44, 23)


def test_every_sample_video_gets_its_times_or_is_refused(data):
    source = Dada(root=data / "dada2000", sheet=data / "mm_au/DADA-DATA/dada_text_annotations.xlsx")
    records = {record.name: record for record in source.read(0).records}
    for clip in pl.read_csv(data / "dada2000/clips.csv").to_dicts():
        record = records[clip["video"]]
        assert (record.problem is not None) == (clip["match"] == "same_id_length_differs")
        if not record.problem:
            expected = [((clip["t_co"] - 1) / 30, (clip["t_ai"] - 1) / 30)] if clip["accident"] else []
            assert [(event.accident_s, event.onset_s) for event in record.events] == expected
            assert record.text == " ".join(clip["text"].split())
    largest = {}
    for kind, number in (map(int, name.split("/")) for name in records):
        largest[kind] = max(number, largest.get(kind, 0))
    assert largest == OLD_NUMBERING


def test_the_tags(data):
    crashes = [record.tags for record in Ccd(root=data / "ccd", split="grouped").read(0).records if record.events]
    assert Counter(tags["weather"] for tags in crashes) == {"normal": 1141, "snowy": 235, "rainy": 124}
    assert Counter(tags["light"] for tags in crashes) == {"day": 1325, "night": 175}
    sheet = pl.read_excel(data / "mm_au/DADA-DATA/dada_text_annotations.xlsx", sheet_name="Sheet1")
    tags = pl.DataFrame([record.tags for record in Dada(root=data / "mm_au").read(0).records])
    assert tags.columns == ["weather", "light", "scene", "road", "accident_type"]
    assert (tags["light"] == "night").sum() == (sheet[:, 2] == 2).sum() > 0
    assert (tags["road"] == "ramp").sum() == (sheet[:, 4] == 5).sum() > 0


def test_windows_drawn_from_the_sheet(data):
    records, again, other = (Cap(root=data / "mm_au").read(seed).records for seed in (0, 0, 1))
    assert records == again != other
    first = records[[record.name for record in records].index("10/000001")]
    assert (first.events[0].onset_s, first.events[0].accident_s, first.fps) == (1.7, 3.3, 10)  # Frames 18 and 34.
    for record in records:
        (event,) = record.events
        for window in record.windows:
            assert (
                0 <= window.start_s < window.end_s <= min(window.start_s + 5, event.accident_s + 1 / record.fps) + 1e-9
            )
            assert (window.event is not None) == (window.end_s > event.onset_s)


def test_a_constant_wins_the_papers_metrics_on_mini(data):
    parts = []
    for record in Cap(root=data / "cap_mini").read(0).records:
        for i, window in enumerate(record.windows if record.split == "test" else []):
            times = np.arange(ticks_before(window.start_s, 5), ticks_before(window.end_s, 5)) / 5
            names = {"split": "test", "sample": f"{record.name}-{i}", "video": record.name, "group": record.group}
            accident = np.full(len(times), window.event.accident_s if window.event else np.nan)
            parts.append(
                pl.DataFrame(names | {"time_s": times, "risk": 0.99, "threshold": 0.5, "accident_s": accident})
            )
    result = score_table(pl.concat(parts).fill_nan(None))
    assert (result["paper"]["ap"], result["paper"]["mtta"]) == pytest.approx((587 / 810, 5.0))
    assert result["controls"]["position_in_sample"]["auc"] == pytest.approx(0.90, abs=0.01)


def test_the_clock_on_the_44_videos(cli, trained, data, tmp_path):
    labels, times = [], []
    for clip in pl.read_csv(data / "dada2000/manifest.csv").to_dicts():
        for time_s in np.arange(100) / 5:
            lead = round(clip["collision_s"] - time_s, 6)
            if 0 < lead <= 1 or (lead > 2 and time_s < clip["onset_s"]):
                labels.append(lead <= 1)
                times.append(time_s)
    cli("test", trained, "--data.root", data / "dada2000", "--out", tmp_path, "--wandb=disabled")
    result = json.loads((tmp_path / "metrics.json").read_text())
    assert result["counts"]["test"]["videos"] == len(Videos(root=data / "dada2000").read(0).records) == 44
    assert result["controls"]["position_in_video"]["auc"] == pytest.approx(roc_auc_score(labels, times))
    assert result["controls"]["position_in_video"]["auc_matched"] == 0.5
