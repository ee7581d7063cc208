"""`roadrisk train`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

import inspect
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import lightning as L

from roadrisk.cli.options import HELP, MAX_SEED, Parser, choose_data, peek, subject
from roadrisk.core.console import say
from roadrisk.core.errors import UserError, check_range
from roadrisk.experiments.config import MAX_FOLDS, Config, apply_conditions, is_simulated, packaged_recipes, read_recipe
from roadrisk.experiments.hardware import PRESETS, preset
from roadrisk.experiments.run import train
from roadrisk.experiments.run_folder import RunFolder, new_folder
from roadrisk.experiments.task import read_start
from roadrisk.experiments.tracking import Mode, earlier_mode
from roadrisk.lightning_modules import find_model
from roadrisk.lightning_modules.base import Module

USAGE = "train RECIPE"
RESUME_ALONE = "--resume goes on with the run's own recipe and options. It takes only --wandb, and --data.root."
# Lightning's annotations reach the parser with float first, which would turn 1 batch into 1.0: all of them.
COUNTS_OR_SHARES: dict[str, Any] = {f"limit_{s}_batches": int | float | None for s in ("train", "val", "test")}
COUNTS_OR_SHARES |= {"val_check_interval": int | float | str | None, "overfit_batches": int | float | None}
# Trainer arguments that config.yaml holds only where they are given.
SELDOM = """accumulate_grad_batches barebones callbacks default_root_dir enable_checkpointing enable_model_summary
    fast_dev_run limit_predict_batches limit_test_batches logger model_registry overfit_batches plugins
    use_distributed_sampler"""
Configured = tuple[Config, Path | None, Mode]


def _inherit(recipe: dict[str, Any], model: type[Module], init: str) -> None:
    """The starting run's network and preprocessing become defaults. Its schedule does not."""
    stored = read_start(init)["roadrisk"]
    if stored["architecture"] != recipe["architecture"]:
        raise UserError(f"--init {init}: its model is {stored['architecture']}, not {recipe['architecture']}.")
    own = inspect.signature(model).parameters
    network = {key: value for key, value in stored["options"].items() if key in own and key not in recipe["model"]}
    if changed := [f"{key} {value}" for key, value in network.items() if value != own[key].default]:
        say(f"The network is that of {init}, with {', '.join(changed)}.", "bold yellow")
    recipe["model"] = network | recipe["model"]
    recipe["data"] = model.Inputs.from_plain(stored["inputs"]).options | recipe["data"]


def options_of(argv: Sequence[str]) -> tuple[list[str], Callable[[Sequence[str]], Configured]]:
    """The flags that exist for this recipe and dataset, and what resolves them.

    Constructors' defaults come first, then the recipe, then the flags.
    """
    name, argv = subject(argv, USAGE, "ear")
    recipe, given = (
        read_recipe(str(name)),
        peek(argv, "dataset", "data.root", "protocol", "init", "hardware", "trainer.accelerator", "data.target"),
    )
    model = find_model(recipe["architecture"])
    dataset, reader, recipe["data"] = choose_data(model.task, given, recipe)
    if "data.target" in given and is_simulated(dataset):
        raise UserError("--data.target was given without a table. Add --data.root FILE (DATA= with make).")
    protocol = given.get("protocol", recipe.get("protocol"))
    if recipe.get("protocol") == "paper" != protocol and "paper" not in recipe["when"]:
        raise UserError(f"--protocol {protocol}: {name} has the paper's settings built in. Use a packaged recipe.")
    if init := given.get("init", recipe.get("init")):
        _inherit(recipe, model, str(init))
    defaults = apply_conditions(recipe, paper=protocol == "paper", dataset=dataset)
    if hardware := given.get("hardware"):
        for section, changed in preset(hardware, recipe, given.get("trainer.accelerator")).items():
            defaults[section] = defaults[section] | changed
    identity: dict[str, Any] = {key: str(defaults.pop(key)) for key in ("name", "architecture")}

    recipes = ", ".join(packaged_recipes())
    parser = Parser(USAGE, f"Fit a recipe ({recipes}, or a YAML file), test its best checkpoint and report.")
    parser.add("dataset", type=str, help="See `roadrisk data --help`.")
    parser.add("protocol", type=Literal["strict", "paper"], default="strict", help="See docs/metrics.md.")
    parser.add("seed", type=int, default=0, help="Seed of the splits, the weights and the windows.")
    parser.add("folds", type=int, default=1, help="Cross-validate over this many folds of groups.")
    parser.add("init", type=str | None, help="Start from this run's weights.")
    parser.add("hardware", type=str | None, help=f"{' or '.join(PRESETS)}. Default: what is here is used.")
    parser.add("resume", type=Path | None, help="In place of a recipe: go on with this run, which was stopped.")
    parser.add_out()
    parser.add_wandb()
    parser.add_section("model", model, skip=["inputs"])
    parser.add_section("data", reader)
    parser.add_section("trainer", L.Trainer, skip=COUNTS_OR_SHARES)
    for key, kind in COUNTS_OR_SHARES.items():
        parser.add(f"trainer.{key}", type=kind, help="A whole number of batches, or a share of an epoch such as 0.5.")

    def resolve(flags: Sequence[str]) -> Configured:
        options = parser.parse(flags, defaults | {"dataset": dataset}, str(name))
        check_range("--seed", options["seed"], 0, MAX_SEED)
        check_range("--folds", options["folds"], 1, MAX_FOLDS)
        del options["hardware"]
        if options.pop("resume"):
            raise UserError(RESUME_ALONE)
        out, wandb = options.pop("out"), options.pop("wandb")
        options["init"] = str(Path(options["init"]).resolve()) if options["init"] else None
        options["dataset"] = dataset
        for key in SELDOM.split():
            if options["trainer"][key] in (None, inspect.signature(L.Trainer).parameters[key].default):
                del options["trainer"][key]
        return Config(**identity, **options), out, wandb

    return parser.flags, resolve


def configure(argv: Sequence[str]) -> Configured:
    return options_of(argv)[1](subject(argv, USAGE, "ear")[1])


def _resumed(argv: Sequence[str]) -> Configured:
    given = peek(argv, "resume", "wandb", "data.root")
    if len(argv) > sum(1 if any(word.startswith(f"--{flag}=") for word in argv) else 2 for flag in given):
        raise UserError(RESUME_ALONE)
    folder = RunFolder(Path(given["resume"]).expanduser())
    folder.config()
    mode = given.get("wandb", earlier_mode(folder.path))
    config, _, wandb = configure([str(folder.path / "config.yaml"), f"--wandb={mode}"])
    if moved := given.get("data.root"):
        config.data["root"] = Path(moved)
    return config, folder.path, wandb


def run(argv: Sequence[str]) -> None:
    resume = "resume" in peek(argv, "resume") and not HELP & set(argv)
    config, out, wandb = _resumed(argv) if resume else configure(argv)
    folder = RunFolder(out if out and resume else new_folder(out, f"{config.name}-{config.dataset}"))
    if resume and folder.finished:
        say(f"{folder.path} has finished already.")
        return
    try:
        train(config, folder.path, wandb, resume=resume)
    except (KeyboardInterrupt, SystemExit, OSError):
        if any(folder.path.rglob("*.ckpt")) and not folder.finished:
            say(f"Stopped. To go on: roadrisk train --resume {shlex.quote(str(folder.path))}", "bold")
        raise
