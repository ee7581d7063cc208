import os

from roadrisk.cli.main import _share_cores


def test_only_a_second_command_keeps_its_idle_threads_from_spinning(refused, monkeypatch):
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if "OMP_" not in name})
    for _ in range(2):
        refused("train", "nothing")
    assert "GOMP_SPINCOUNT" not in os.environ
    with _share_cores("train"):
        refused("train", "nothing")
    assert os.environ["GOMP_SPINCOUNT"] == "1000"
