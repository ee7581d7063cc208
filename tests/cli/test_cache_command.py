"""`roadrisk cache`, and commands that share a cache."""

import json
import subprocess
import sys

import numpy as np
import pytest

from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.features import FeatureCache
from roadrisk.datamodules.video.readers.simulated import Simulated

JOB = "import sys, roadrisk.datamodules.cache_folder as c; c.sign_in(c.Path(sys.argv[1])); print(flush=True); input()"


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file() and path.parent.name != "in-use"}


@pytest.fixture
def source(tmp_path):
    """With everything that roadrisk ever caches."""
    source = Simulated(scenes=1, size=32, cache_dir=tmp_path / "cache")
    videos = prepare(source, source.read(0)).videos
    FeatureCache("ab" * 32, 3).fill(videos, lambda frames: np.zeros((len(frames), 3)), 64)
    frames = videos[0].entries["frames"].path
    frames.with_name(f".{frames.name}.partial").write_text("left by a killed run")
    return source


def test_it_lists_every_byte_and_clears_only_what_roadrisk_wrote(cli, source, tmp_path):
    folder, ours = source.cache, files(source.cache)
    theirs = [folder / "notes.txt", folder / "frames/0001.png", next(folder.glob("simulated*")) / "videos/mine.mp4"]
    theirs.append(tmp_path / f"elsewhere/{'0' * 32}.u8")
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    (folder / next(f"frames/{n:02x}" for n in range(9) if not (folder / f"frames/{n:02x}").exists())).symlink_to(
        tmp_path / "elsewhere"
    )
    listed = json.loads(cli("cache", "--data.cache_dir", folder, "--json"))["bytes"]
    assert sum(listed.values()) == sum(path.stat().st_size for path in ours) and all(listed.values())
    assert "Deleted" in cli("cache", "--data.cache_dir", folder, "--clear")
    assert files(tmp_path) == set(theirs)
    assert len(prepare(source, source.read(0)).videos) == 1


def test_it_leaves_a_running_job_alone_but_not_a_killed_one(cli, refused, source):
    before, pipe = files(source.cache), subprocess.PIPE
    assert any((source.cache / "in-use").glob("*.lock")), "Reading a dataset signs in."
    with subprocess.Popen([sys.executable, "-c", JOB, source.cache], stdin=pipe, stdout=pipe) as job:
        job.stdout.readline()
        assert "in use by 1" in refused("cache", "--data.cache_dir", source.cache, "--clear")
        assert files(source.cache) == before
        job.kill()
    cli("cache", "--data.cache_dir", source.cache, "--clear")
    assert [path.name for path in source.cache.iterdir()] == ["in-use"]


def test_a_folder_that_is_no_cache_is_not_touched(cli, refused, tmp_path):
    cli("cache", "--data.cache_dir", tmp_path, "--clear")
    assert not any(tmp_path.iterdir())
    assert "no such folder" in refused("cache", "--data.cache_dir", tmp_path / "misspelt")
