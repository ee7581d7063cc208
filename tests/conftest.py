import os
from pathlib import Path

import pytest

from roadrisk.cli.main import main
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.simulator import write_dataset
from roadrisk.metrics import intervals
from roadrisk.reports import plotting
from tests import wheel

WORDS = "a is on the road ahead car truck pedestrian by day under clouds at dusk left right"


def pytest_configure():
    """Compiling pyts takes longer than all of its use here. numba is imported as the tests are collected."""
    os.environ["NUMBA_DISABLE_JIT"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests' frames out of the user's cache, and the tests off the network."""
    os.environ.setdefault("HF_HUB_OFFLINE", "1")
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def flags_in_messages(monkeypatch):
    """Tests of single parts compare messages as the command line shows them."""
    monkeypatch.setattr(UserError, "names_flags", True)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("ROADRISK_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("no real data: set ROADRISK_SHARED")
    return folder


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(words), hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    BertModel(config).save_pretrained(folder)
    return {"text_model": str(folder), "text_width": 16}


@pytest.fixture(scope="session")
def small(tiny_bert):
    """Flags that make a run take seconds."""
    options = {f"model.{key}": value for key, value in tiny_bert.items()}
    options |= {"data.size": 64, "data.batch_size": 4, "trainer.max_epochs": 1, "trainer.limit_train_batches": 2}
    options |= {"trainer.accelerator": "cpu", "trainer.precision": "32-true", "wandb": "disabled"}
    return [f"--{key}={value}" for key, value in options.items()]


@pytest.fixture(scope="session")
def tiny_models(tiny_bert):
    """Each video architecture's options for a small network that needs no download."""
    tiny = {"backbone": "test_resnet", "pretrained": False, "width": 16}
    return {"ear": tiny_bert, "camera": tiny_bert | tiny, "looming": tiny, "dsa-rnn": tiny}


@pytest.fixture(scope="session")
def small_flags(small, tiny_models):
    """`small`, for each video architecture."""
    common = [flag for flag in small if not flag.startswith("--model.")]
    return {name: [*common, *(f"--model.{k}={v}" for k, v in own.items())] for name, own in tiny_models.items()}


@pytest.fixture(scope="session")
def small_camera(small_flags):
    return small_flags["camera"]


@pytest.fixture(scope="session")
def camera_run(tmp_path_factory, small_camera, scenes):
    run = tmp_path_factory.mktemp("camera") / "run"
    flags = ["--trainer.max_epochs=4", "--data.test_fraction=0.35", f"--out={run}"]
    assert main(["train", "camera", f"--data.root={scenes}", *small_camera, *flags]) == 0
    return run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A `videos` dataset of 16 simulated scenes. Tests must not change it."""
    folder = tmp_path_factory.mktemp("scènes with spaces")
    write_dataset(folder, 16, seed=7)
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory, small, scenes):
    """A finished run on `scenes`, with its offline dashboard."""
    run = tmp_path_factory.mktemp("trained") / "run"
    flags = ["--trainer.max_epochs=2", "--data.test_fraction=0.35", "--wandb=offline", f"--out={run}"]
    assert main(["train", "ear", f"--data.root={scenes}", *small, *flags]) == 0
    return run


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return wheel.install(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are still built, but not rendered, which is much of a tiny run's time."""
    monkeypatch.setattr(plotting, "as_png", lambda figures, about: {})


@pytest.fixture
def no_pictures(undrawn, monkeypatch):
    """With few resamples too."""
    monkeypatch.setattr(intervals, "REPLICATES", intervals.AT_ONCE)


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed, and give its standard output."""

    def run(*words):
        status = main([str(word) for word in words])
        output = capsys.readouterr()
        assert status == 0, output.err
        return output.out

    return run


@pytest.fixture
def refused(capsys):
    """Run a command that must fail, and give its message."""

    def run(*words):
        assert main([str(word) for word in words]) == 2
        return capsys.readouterr().err

    return run
