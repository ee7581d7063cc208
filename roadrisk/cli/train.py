"""`roadrisk train`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

import inspect
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import lightning as L

from datamodules.errors import UserError
from datamodules.video.source import VideoSource, check_range, find_source
from experiments.config import Config, apply_conditions, packaged_recipes, read_recipe
from experiments.hardware import MANAGED
from experiments.run_folder import new_folder
from experiments.tracking import Mode
from experiments.training import read_start, train
from lightning_modules.anticipation.base import AnticipationModule
from lightning_modules.anticipation.checkpoints import find_model
from roadrisk.cli.options import Parser, choose_dataset, peek, subject

USAGE = "train RECIPE"


def for_other_dataset(data: dict[str, Any]) -> dict[str, Any]:
    """The data options that still hold when the dataset changes."""
    general = {field.name for field in fields(VideoSource)} - {"root", "fps", "skip_bad"}
    return {key: value for key, value in data.items() if key in general}


def _inherit(recipe: dict[str, Any], init: str) -> None:
    """The starting run's network and preprocessing become defaults. Its schedule does not."""
    card = read_start(init)["roadrisk"]
    if card["architecture"] != recipe["architecture"]:
        raise UserError(f"--init {init}: its model is {card['architecture']}, not {recipe['architecture']}.")
    schedule = inspect.signature(AnticipationModule).parameters
    recipe["model"] = {key: value for key, value in card["options"].items() if key not in schedule} | recipe["model"]
    recipe["data"] = card["frames"] | recipe["data"]


def configure(argv: Sequence[str]) -> tuple[Config, Path | None, Mode]:
    """Resolve the options: constructors' defaults, then the recipe, then the flags."""
    name, argv = subject(argv, USAGE, "ear")
    recipe, given = read_recipe(str(name)), peek(argv, "dataset", "data.root", "protocol", "init")
    dataset = choose_dataset(given, recipe.get("dataset"), recipe["data"].get("root"))
    if dataset != recipe.get("dataset", dataset):
        recipe["data"] = for_other_dataset(recipe["data"])
    protocol = given.get("protocol", recipe.get("protocol"))
    if recipe.get("protocol") == "paper" != protocol and "paper" not in recipe["when"]:
        raise UserError(f"--protocol {protocol}: {name} has the paper's settings built in. Use a packaged recipe.")
    if init := given.get("init", recipe.get("init")):
        _inherit(recipe, str(init))
    defaults = apply_conditions(recipe, paper=protocol == "paper", simulated=dataset == "simulated")
    identity: dict[str, Any] = {key: str(defaults.pop(key)) for key in ("name", "architecture")}

    recipes = ", ".join(packaged_recipes())
    parser = Parser(USAGE, f"Fit a recipe ({recipes}, or a YAML file), test its best checkpoint and report.")
    parser.add("dataset", type=str, help="See `roadrisk data --help`.")
    parser.add("protocol", type=Literal["strict", "paper"], default="strict", help="See docs/metrics.md.")
    parser.add("seed", type=int, default=0, help="Seed of the splits, the weights and the windows.")
    parser.add("folds", type=int, default=1, help="Cross-validate over this many folds of groups.")
    parser.add("init", type=str | None, help="Start from this run's weights.")
    parser.add_output()
    parser.add_section("model", find_model(identity["architecture"]), skip=["frames"])
    parser.add_section("data", find_source(dataset))
    parser.add_section("trainer", L.Trainer, skip=MANAGED)
    options = parser.parse(argv, defaults | {"dataset": dataset}, str(name))
    check_range("--seed", options["seed"], 0, 2**32 - 1)
    check_range("--folds", options["folds"], 1, 1000)
    out, wandb = options.pop("out"), options.pop("wandb")
    options["init"] = str(Path(options["init"]).resolve()) if options["init"] else None
    return Config(**identity, **options), out, wandb


def run(argv: Sequence[str]) -> None:
    config, out, wandb = configure(argv)
    train(config, new_folder(out, f"{config.name}-{config.dataset}"), wandb)
