import pytest

from roadrisk.analysis.sweeps.definition import read_sweep
from roadrisk.cli.train import configure
from roadrisk.core.errors import UserError
from roadrisk.experiments.yaml_files import read_yaml

CLEAN = "architecture: mlp\nseed: 10\nmodel:\n  lr: 0.0003\n  calibrate: false\ndata: {root: mes données, target: x}\n"


def saved(folder, content):
    (folder / "mine.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "mine.yaml"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("  ", "\xa0\xa0").replace(": ", ":\xa0").replace(", ", ",\xa0"),
        CLEAN.replace("10", "010"),
        CLEAN.replace("0.0003", "3e-4"),
        CLEAN.replace("false", "No"),
        CLEAN.replace("false", "FALSE"),
    ],
    ids=range(7),
)
def test_a_recipe_as_people_type_it(tmp_path, content):
    config = configure([str(saved(tmp_path, content))])[0]
    found = config.seed, config.model["lr"], config.model["calibrate"], config.data["root"].name
    assert found == (10, 0.0003, False, "mes données")


def test_one_batch_is_not_all_batches(tmp_path):
    path = saved(tmp_path, "architecture: mlp\ntrainer: {limit_val_batches: 1}")
    trainer = configure([str(path), "--trainer.limit_train_batches=1", "--trainer.val_check_interval=1.0"])[0].trainer
    found = [trainer[key] for key in ("limit_val_batches", "limit_train_batches", "val_check_interval")]
    assert list(map(repr, found)) == ["1", "1", "1.0"]


def test_words_stay_words(tmp_path):
    path = saved(
        tmp_path, "recipe: mlp\nagainst: off\nvariants: {on: , off: , 2024-13-01: {trainer.max_time: 1:00:00:00}}"
    )
    sweep = read_sweep(str(path))
    assert (list(sweep.variants), sweep.against) == (["on", "off", "2024-13-01"], "off")
    assert sweep.variants["2024-13-01"]["trainer.max_time"] == "1:00:00:00"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("model:\n\tlr: 1", "line 2: .* Indent with spaces"),
        ('data: {root: "C:\\Users\\me"}', "line 1: .* single quotes"),
        ("a: &a [1]\nb: [*a, *a]", "aliases"),
        ("seed: !!float x", "not valid YAML"),
        ("seed: \0", "not valid YAML"),
        ("#" * 300_000, "limit of 0.25 MB"),
    ],
    ids=range(6),
)
def test_mistakes(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"mine\.yaml.*{message}"):
        read_yaml(saved(tmp_path, content))
