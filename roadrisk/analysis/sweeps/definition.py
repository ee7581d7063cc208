"""What a sweep file says, and the variants that a grid makes of it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from roadrisk.core.errors import UserError, suggest
from roadrisk.core.registry import public_names
from roadrisk.datamodules.source import READERS
from roadrisk.experiments.config import RECIPES, as_text, flatten, packaged_recipes
from roadrisk.experiments.yaml_files import mapping, read_yaml

SWEEPS = RECIPES.with_name("sweeps")
KEYS = ["recipe", "reads", "options", "when", "variants", "grid", "seeds", "against", "metrics", "tables"]
MAX_VARIANTS = 500

Options = dict[str, str]


@dataclass
class PaperTable:
    """A paper's table: which of our figures its columns are, and what it prints in them."""

    title: str
    source: str  # Where the quoted figures come from, and what they were measured on.
    columns: dict[str, tuple[str, float]]  # A heading's figure, and the factor that gives the paper's unit.
    quoted: dict[str, list[str]]
    datasets: list[str]  # If any, the figures are quoted on these only.


@dataclass
class Sweep:
    name: str
    variants: dict[str, Options]  # Each has a `recipe`.
    options: Options = field(default_factory=dict)
    grid: dict[str, list[str]] = field(default_factory=dict)
    reads: str | None = None  # The dataset that a path is read as.
    seeds: int = 1
    against: str | None = None
    metrics: list[str] = field(default_factory=list)
    tables: list[PaperTable] = field(default_factory=list)
    when: dict[str, Options] = field(default_factory=dict)  # More `options`, by the dataset that has them.


@dataclass
class Cell:
    """A variant of the file, at one point of the grid."""

    base: str
    point: Options


def packaged_sweeps() -> list[str]:
    return sorted(path.stem for path in SWEEPS.glob("*.yaml"))


def _options(path: Path, content: Any, what: str) -> Options:
    return {key: as_text(value) for key, value in flatten(mapping(path, content, what, None)).items()}


def _texts(path: Path, content: Any, what: str) -> list[str]:
    if not isinstance(content, list):
        raise UserError(f"{path}: {what} must be a list, such as [a, b].")
    return [as_text(value) for value in content]


def _column(path: Path, heading: str, content: Any) -> tuple[str, float]:
    match content:
        case str(figure):
            return figure, 1
        case [str(figure), int(factor) | float(factor)]:
            return figure, factor
    raise UserError(f"{path}: the column {heading} must name a figure, as paper.ap or with a factor [paper.ap, 100].")


def _table(path: Path, title: str, content: Any) -> PaperTable:
    table = mapping(path, content, f"the table {title}", ["source", "columns", "quoted", "datasets"])
    columns = {str(k): _column(path, k, v) for k, v in mapping(path, table.get("columns"), "columns", None).items()}
    quoted = {str(k): _texts(path, v, str(k)) for k, v in mapping(path, table.get("quoted"), "quoted", None).items()}
    if not columns:
        raise UserError(f"{path}: the table {title} has no columns.")
    for name, figures in quoted.items():
        if len(figures) != len(columns):
            raise UserError(f"{path}: {name} has {len(figures)} figures, and {title} has {len(columns)} columns.")
    datasets = _texts(path, table.get("datasets", []), "datasets")
    return PaperTable(title, str(table.get("source", "")), columns, quoted, datasets)


def read_sweep(name: str) -> Sweep:
    """A packaged sweep or a user's file. A recipe is a sweep of one variant."""
    path = SWEEPS / f"{name}.yaml" if name in packaged_sweeps() else Path(name)
    if name not in packaged_recipes() and not path.is_file():
        known = [*packaged_sweeps(), *packaged_recipes()]
        raise UserError(f"{name}: neither a sweep, a recipe nor a YAML file. {suggest(name, known)}")
    if name in packaged_recipes() or "architecture" in (content := read_yaml(path)):
        return Sweep(path.stem, {path.stem: {"recipe": name}})
    mapping(path, content, "the file", KEYS)
    recipe = {"recipe": str(content["recipe"])} if content.get("recipe") else {}
    listed = mapping(path, content.get("variants"), "variants", None) or {path.stem: None}
    variants = {str(label): recipe | _options(path, own, f"the variant {label}") for label, own in listed.items()}
    for label, options in variants.items():
        if "recipe" not in options:
            raise UserError(f"{path}: names no recipe for {label}. Add a line such as `recipe: ear`.")
        if options["recipe"] not in packaged_recipes() and (beside := path.parent / options["recipe"]).is_file():
            options["recipe"] = str(beside)
    if not (seeds := str(content.get("seeds", 1)).strip()).isdecimal():
        raise UserError(f"{path}: seeds must be a whole number: how many to run.")
    grid = flatten(mapping(path, content.get("grid"), "grid", None))
    tables = mapping(path, content.get("tables"), "tables", None)
    when = mapping(path, content.get("when"), "when", list(public_names(READERS)))
    return Sweep(
        path.stem,
        variants,
        _options(path, content.get("options"), "options"),
        {key: _texts(path, values, f"grid: {key}") for key, values in grid.items()},
        str(content["reads"]) if "reads" in content else None,
        int(seeds),
        str(content["against"]) if "against" in content else None,
        _texts(path, content.get("metrics", []), "metrics"),
        [_table(path, str(title), table) for title, table in tables.items()],
        {dataset: _options(path, options, f"when.{dataset}") for dataset, options in when.items()},
    )


def read_grid(axes: Sequence[str]) -> dict[str, list[str]]:
    """From `model.x=1,2`. A comma inside brackets is part of a value."""
    grid: dict[str, list[str]] = {}
    for axis in axes:
        key, _, text = axis.partition("=")
        key, values, depth = key.strip().removeprefix("--"), [""], 0
        for letter in text:
            depth += (letter in "[{") - (letter in "]}")
            values[-1:] = [values[-1], ""] if letter == "," and not depth else [values[-1] + letter]
        if not (key and all(value.strip() for value in values)):
            raise UserError(f"--grid {axis}: write an option and its values, such as model.lr=0.001,0.01.")
        if key in grid:
            raise UserError(f"--grid {key}: is given twice. List all its values at once.")
        grid[key] = [value.strip() for value in values]
    return grid


def cells(variants: Mapping[str, Options], grid: Mapping[str, list[str]]) -> list[Cell]:
    for key, values in grid.items():
        if not values or len(set(values)) < len(values):
            raise UserError(f"--grid {key}: needs values, and each of them once.")
        if key != "recipe" and (owners := [label for label, own in variants.items() if key in own]):
            raise UserError(f"--grid {key}: the variant {owners[0]} is defined by that option.")
    if (count := len(variants) * math.prod(map(len, grid.values()))) > MAX_VARIANTS:
        raise UserError(f"This sweep has {count:,} variants, and the limit is {MAX_VARIANTS}.")
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [Cell(label, point) for label in variants for point in points]
