"""Recipes, and the resolved options of a run."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from roadrisk.core.errors import UserError, suggest
from roadrisk.experiments.yaml_files import mapping, read_yaml

RECIPES = Path(__file__).parent / "recipes"
SECTIONS = ("model", "data", "trainer")
# What a `when` section may be for. Where several hold, the later wins.
CONDITIONS = ("stats19", "fars", "paper", "simulated")
MAX_FOLDS = 1000
INCIDENTAL = (
    *("name", "seed", "when", "data.cache_dir", "data.workers", "model.compile"),
    *("trainer.devices", "trainer.strategy", "trainer.enable_progress_bar"),
)


@dataclass
class Config:
    """What config.yaml holds. It is itself a recipe."""

    name: str
    architecture: str
    dataset: str
    protocol: str = "strict"
    seed: int = 0
    folds: int = 1
    init: str | None = None
    model: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    trainer: dict[str, Any] = field(default_factory=dict)

    @property
    def simulated(self) -> bool:
        return is_simulated(self.dataset)

    def title(self, fold: int) -> str:
        return f"Fold {fold} of {self.folds}" if self.folds > 1 else self.name

    def plain(self) -> dict[str, Any]:
        """With paths made absolute, so that the run can be repeated from any folder."""
        data = {k: str(v.expanduser().resolve()) if isinstance(v, Path) else v for k, v in self.data.items()}
        return asdict(self) | {"data": data}


def is_simulated(dataset: str) -> bool:
    return dataset.startswith("simulated")


def packaged_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def flatten(options: Mapping[Any, Any]) -> dict[str, Any]:
    """With the names of the flags: `model: {lr: 1}` becomes `model.lr: 1`."""
    flat: dict[str, Any] = {}
    for key, value in options.items():
        nested = key in SECTIONS and isinstance(value, dict)
        flat |= {f"{key}.{name}": item for name, item in value.items()} if nested else {str(key): value}
    return flat


def as_text(value: Any) -> str:
    """A value as it is written after a flag."""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def decisive(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a run's options that make it the experiment that it is, whatever the seed and the machine."""
    return {key: value for key, value in flatten(options).items() if key not in INCIDENTAL}


def read_recipe(name: str) -> dict[str, Any]:
    """A packaged recipe or a user's file, with every section present."""
    path = RECIPES / f"{name}.yaml" if name in packaged_recipes() else Path(name)
    if not path.is_file():
        raise UserError(f"{name}: neither a recipe nor a YAML file. {suggest(name, packaged_recipes())}")
    recipe = mapping(path, read_yaml(path), "the file", [*(f.name for f in fields(Config)), "when"])
    if not isinstance(recipe.get("architecture"), str):
        raise UserError(f"{path}: names no architecture. Add a line such as `architecture: ear`.")
    when = mapping(path, recipe.get("when"), "when", list(CONDITIONS))
    recipe["when"] = {key: mapping(path, value, f"when.{key}", list(SECTIONS)) for key, value in when.items()}
    for layer in (recipe, *recipe["when"].values()):
        layer.update({section: mapping(path, layer.get(section), section, None) for section in SECTIONS})
    if recipe["data"].get("root") is not None:  # A folder may be called 2024.
        recipe["data"]["root"] = str(recipe["data"]["root"])
    return {"name": path.stem} | recipe


def apply_conditions(recipe: dict[str, Any], *, paper: bool, dataset: str) -> dict[str, Any]:
    """The recipe with its `when` sections folded in. The short simulated schedule comes last."""
    if paper and "paper" not in recipe["when"] and recipe.get("protocol") != "paper":
        raise UserError(f"--protocol paper: {recipe['name']} has no `when.paper` section. Use a packaged recipe.")
    result = {key: value for key, value in recipe.items() if key != "when"}
    holds = {dataset: True, "paper": paper, "simulated": is_simulated(dataset)}
    for condition in CONDITIONS:
        if holds.get(condition) and condition in recipe["when"]:
            result |= {section: result[section] | recipe["when"][condition][section] for section in SECTIONS}
    return result
