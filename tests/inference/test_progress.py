"""Commands that run side by side, or are killed."""

import shutil
from pathlib import Path

import pytest

from roadrisk.experiments.run_folder import new_folder
from roadrisk.inference.video import results
from tests.footage import marked, save


def test_commands_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({new_folder(None, "run") for _ in range(5)}) == 5 and not any(tmp_path.iterdir())


@pytest.mark.parametrize("out", [[], ["--out=runs/mine"]])
def test_a_killed_predict_is_marked_partial_and_goes_on(camera_run, cli, refused, tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        save(Path(f"card/{name}.mp4"), marked(5, 2, seed), 5)
    command, scored, score_file = ["predict", camera_run, "card", *out], [], results.score_file

    def watched(step, footage, *rest):
        scored.append(footage.name)
        if len(scored) == 3:  # What a kill would leave at this moment.
            shutil.copytree("runs", "killed")
            assert not out or "is running" in refused(*command)
        score_file(step, footage, *rest)

    monkeypatch.setattr(results, "score_file", watched)
    cli(*command)
    (whole,) = Path("runs").rename("whole").iterdir()
    (folder,) = Path("killed").rename("runs").iterdir()
    assert [path.name for path in folder.glob("*.csv")] == ["scores.partial.csv"]
    assert not out or "another model, input or option" in refused(*command, "--render")
    Path("card/b.mp4").touch()
    cli(*command)
    assert scored[3:] == ["b.mp4", "c.mp4"] and list(Path("runs").iterdir()) == [folder]
    assert len(list(folder.rglob("*"))) == len(list(whole.rglob("*")))
    for name in ("scores.csv", "alerts.jsonl", "summary.json"):
        assert (folder / name).read_bytes() == (whole / name).read_bytes()
