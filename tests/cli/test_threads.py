import os

import pytest


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "2000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)]
)
def test_idle_threads_spin_briefly_unless_the_user_has_chosen(given, spins, refused, monkeypatch):
    others = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    monkeypatch.setattr(os, "environ", others | given)
    refused("train", "nothing")
    assert os.environ.get("GOMP_SPINCOUNT") == spins
