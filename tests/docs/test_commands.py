"""The commands that the docs show. A new page needs no change here, and `pytest -v tests/docs` lists what is done:

- run: carried out, with generated stand-ins for its paths and the shortest schedule
- parsed: put through the real parser and its checks, since it needs a download, GPUs or particular data
- named: a synopsis or a mention, whose command and flags must exist
"""

import shlex
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl
import pytest

from benchmarks.__main__ import NAMES
from roadrisk.analysis.sweeps.definition import packaged_sweeps
from roadrisk.cli.main import COMMANDS, main
from roadrisk.cli.options import SIMULATED, WITH_A_PATH, Parser
from roadrisk.cli.train import configure, options_of
from roadrisk.datamodules.source import find_source
from roadrisk.experiments.config import packaged_recipes, read_recipe
from roadrisk.lightning_modules import find_model
from tests import crash_tables, layouts, stats19_files
from tests.docs.shown import all_commands, commands_in
from tests.public_layouts import WRITERS

TABLES = {
    "table": lambda root: crash_tables.save(crash_tables.export(), root.with_suffix(".csv")),
    "stats19": lambda root: stats19_files.write(root, stats19_files.tables(count=300)),
    "fars": lambda root: crash_tables.write_fars(root, crash_tables.fars_year(crashes=80)),
}
VIDEOS = WRITERS | {"cap": layouts.mini}
ON_A_RUN = ("test", "predict", "explain", "audit", "calibrate", "export", "report")
# A command is run if it has no flags but these, a model's, and those of REPLACED.
RUNNABLE = {"--dataset", "--data.root", "--protocol", "--seed", "--all_splits", "--data.skip_bad", "--prepare"}
RUNNABLE |= {"--json", "--render", "--out", "--data.years"}
REPLACED = {"--folds": 2, "--data.target": "severity", "--false-alarms-per-hour": 720}
# Each is added where the recipe and the dataset have it.
SMALL = {"data.size": 64, "data.rate": 1, "data.scenes": 6, "data.rows": 300, "data.batch_size": 4}
SMALL |= {"trainer.max_epochs": 1, "trainer.limit_train_batches": 1, "trainer.accelerator": "cpu", "wandb": "disabled"}
SMALL |= {"model.image_size": 10, "model.n_estimators": 3, "model.size_curve": 0, "model.pretrained": False}
SMALL |= {"model.kernel_search": False, "model.grid_search": False, "trainer.precision": "32-true"}
BRIEF = {"explain": ["--rows=4", "--background=2"], "audit": ["--videos=2"], "test": ["--wandb=disabled"]}


def dataset_of(shown, trained_last):
    """The kind of data that a command reads. Where only its run knows, that is the page's last."""
    command, subject = shown.words[1:3]
    if named := subject if command == "data" else shown.value("--dataset"):
        return named
    if command == "train":
        task = find_model(read_recipe(subject)["architecture"]).task
        return (WITH_A_PATH if shown.value("--data.root") else SIMULATED)[task]
    suffixes = {Path(word).suffix for word in shown.words}
    if suffixes & {".csv", ".xlsx", ".parquet"} and command != "score":
        return "table"
    if ".mp4" in suffixes or command in ("calibrate", "export") or shown.flags & {"--render", "--all_splits"}:
        return "videos"
    return trained_last if trained_last in TABLES else "table" if command == "explain" else "videos"


def plan():
    """Each command once, with how it is tested and its dataset."""
    planned, trained_last = {}, {}
    for shown in all_commands():
        if shown.page == "extending.md" and shown.whole:  # test_extending.py runs those, with the page's own files.
            continue
        level, dataset, command = "named", None, shown.words[1:2]
        known = command not in (["train"], ["sweep"]) or shown.words[2:3] in PACKAGED
        if shown.words[0] == "roadrisk" and shown.whole and known and "--init" not in shown.flags:
            dataset = dataset_of(shown, trained_last.get(shown.page))
            trained_last |= {shown.page: dataset} if command == ["train"] else {}
            plain = all(flag in RUNNABLE or flag in REPLACED or flag.startswith("--model.") for flag in shown.flags)
            stood_in = dataset in (*VIDEOS, *TABLES, "simulated", "simulated-table")
            level = "run" if plain and stood_in and command[0] in ("data", "train", "score", *ON_A_RUN) else "parsed"
        planned.setdefault((level, shlex.join(shown.words)), (level, shown, dataset))
    return [pytest.param(*case, id=f"{level}: {text}") for (level, text), case in planned.items()]


PACKAGED = [[name] for name in (*packaged_recipes(), *packaged_sweeps())]


def small(words, tiny_models):
    options = SMALL | {f"model.{k}": v for k, v in tiny_models.get(read_recipe(words[0])["architecture"], {}).items()}
    exist = options_of(words)[0]
    return [f"--{key}={value}" for key, value in options.items() if key in exist]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, scenes, tiny_models):
    """A dataset's files, and a run on them. Each is made when it is first needed."""
    top = tmp_path_factory.mktemp("stand-ins")

    @cache
    def data(dataset):
        if dataset in TABLES:
            return TABLES[dataset](top / dataset)
        VIDEOS[dataset](top / dataset)
        return top / dataset

    @cache
    def run(dataset):
        root = data(dataset) if dataset in TABLES else scenes  # With gaze, of which this model makes no maps.
        (mark := top / "mark.yaml").write_text("architecture: tests.mark_detector.MarkDetector")
        words = ["logistic" if dataset in TABLES else str(mark), f"--dataset={dataset}", f"--data.root={root}"]
        words += ["--data.target=severity"] * (dataset == "table")
        assert main(["train", *words, *small(words, tiny_models), f"--out={top / f'run-{dataset}'}"]) == 0
        return top / f"run-{dataset}"

    return data, run, set()


class Parsed(Exception):
    pass


def check_names(shown, capsys):
    if shown.words[:3] == ["python", "-m", "benchmarks"]:
        assert set(shown.words[3:]) <= set(NAMES)
    if shown.words[0] != "roadrisk":
        return
    command = shown.words[1]
    assert command in COMMANDS
    helped = [[command], *{"data": [["data", "table"]], "sweep": [["train"]]}.get(command, [])]
    for words in helped if shown.flags else []:
        with suppress(SystemExit):
            main([*words, "--help"])
    assert shown.flags <= set(capsys.readouterr().out.replace(",", " ").split())


def parse(shown, dataset, cli, tmp_path, monkeypatch):
    command, words, real = shown.words[1], shown.words[2:], Parser.parse

    def stop(*arguments, **settings):
        if isinstance(arguments[0], Parser):
            real(*arguments)
        raise Parsed

    if command in ("train", "sweep"):
        words += ["--trainer.accelerator=cpu"] * ("--hardware" in words)
    if command == "train":
        config = configure(words)[0]
        find_source(config.dataset)(**config.data)
        return
    if command in ON_A_RUN:
        (tmp_path / "config.yaml").write_text(f"architecture: any\ndataset: {dataset}")
        words[0] = tmp_path
    monkeypatch.setattr(
        "roadrisk.analysis.sweeps.schedule.run_sweep" if command == "sweep" else f"{Parser.__module__}.Parser.parse",
        stop,
    )
    with pytest.raises(Parsed):
        cli(command, *words)


def with_stand_ins(shown, dataset, stand_ins, tiny_models, tmp_path):
    (data, run, _), (command, *words) = stand_ins, shown.words[1:]
    paths = next((i for i, word in enumerate(words) if word.startswith("--")), len(words))
    if command in ON_A_RUN:
        words[0] = run(dataset if dataset in TABLES else "videos")
    if command == "report":
        words[:paths] = [words[0]]
    elif command == "score":
        words[0] = tmp_path.parent / "scores.csv"
        pl.read_parquet(run("videos") / "predictions.parquet").write_csv(words[0])
    elif command in ("predict", "calibrate"):
        words[1] = data(dataset) / "0.mp4" if (command, dataset) == ("predict", "videos") else data(dataset)
    # Commands that differ only in their paths and years become one.
    given = {flag: shown.value(flag) for flag in shown.flags - {"--out", "--data.years"}}
    given = {flag: REPLACED.get(flag, value) for flag, value in given.items()}
    given |= {"--data.root": data(dataset)} if "--data.root" in given else {}
    given |= {"--dataset": dataset} if command == "train" else {}
    switches = {flag for flag, value in given.items() if value is None or str(value).startswith("--")}
    words[paths:] = sorted(flag if flag in switches else f"{flag}={value}" for flag, value in given.items())
    words = list(map(str, words))
    return (command, *words, *(small(words, tiny_models) if command == "train" else BRIEF.get(command, [])))


@pytest.mark.parametrize(("level", "shown", "dataset"), plan())
def test_command(level, shown, dataset, cli, capsys, no_pictures, stand_ins, tiny_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if level == "named":
        check_names(shown, capsys)
        return
    with monkeypatch.context() as patch:
        parse(shown, dataset, cli, tmp_path, patch)
    if (
        level == "run"
        and (words := with_stand_ins(shown, dataset, stand_ins, tiny_models, tmp_path)) not in stand_ins[2]
    ):
        assert cli(*words)
        stand_ins[2].add(words)


def test_commands_are_found_wherever_they_stand():
    page = """Use `roadrisk test RUN [--out DIR]`, or `make train-ear DATA="my clips" ARGS="--seed=1"`.
```sh
if true; then srun roadrisk train ear \\
    --folds 2; fi  # make sure
```"""
    assert [(shown.words[1:], shown.whole) for shown in commands_in("", page)] == [
        (["train", "ear", "--folds", "2"], True),
        (["test", "RUN", "--out", "DIR"], False),
        (["train", "ear", "--data.root", "my clips", "--seed", "1"], True),
    ]
    with pytest.raises(AssertionError, match="No rule"):
        list(commands_in("", "`make tset`"))
