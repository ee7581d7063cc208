"""`roadrisk sweep`."""

import atexit
import gc
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from roadrisk.analysis.sweeps.definition import packaged_sweeps, read_grid, read_sweep
from roadrisk.cli import without_collections
from roadrisk.cli.options import HELP, MAX_SEED, Parser, subject
from roadrisk.cli.report import add_test_options, choose_reference, metric_names
from roadrisk.core.errors import UserError, check_range

USAGE = "sweep RECIPE|SWEEP"
MAX_SEEDS = 1000


def _divide(argv: Sequence[str], own: Sequence[str]) -> tuple[list[str], list[str], dict[str, list[str]]]:
    """The command's own words, the axes of the grid, and train's flags with the words that follow each."""
    given: list[tuple[str, list[str]]] = [("", [])]
    for word in argv:
        if word.startswith("--"):
            key, equals, value = word.removeprefix("--").partition("=")
            given.append((key, [value] if equals else []))
        else:
            given[-1][1].append(word)
    if stray := given.pop(0)[1]:
        raise UserError(f"{stray[0]}: follows no option. To compare recipes, write --grid recipe=a,b.")
    for key, values in given:
        if not values:
            raise UserError(f"--{key}: needs a value.")
        if key == "grid" and values[1:]:
            raise UserError(f"--grid {' '.join(values)}: write it without spaces, and a --grid for each option.")
    mine = [word for key, values in given if key in own and key != "grid" for word in (f"--{key}", *values)]
    axes = [values[0] for key, values in given if key == "grid"]
    return mine, axes, {key: values for key, values in given if key not in own}


def run(argv: Sequence[str]) -> None:
    name, argv = subject(argv, USAGE, None)
    parser = Parser(
        USAGE,
        f"Train and compare the variants of a sweep ({', '.join(packaged_sweeps())}, or a YAML file) or of a recipe. "
        "Also takes the options of `roadrisk train RECIPE --help`; each applies to the variants that have it.",
    )
    parser.add("grid", type=str, help="An option and its values, such as model.t2i_layers=0,1,2. May be repeated.")
    parser.add("seeds", type=int | None, help="How many, from --seed on. Default: the sweep's; 1 on simulated data.")
    parser.add("out", type=Path | None, help="A new folder, or one to go on in. Default: one for these options.")
    add_test_options(parser)
    parser.add_wandb()
    mine, axes, flags = (["--help"], [], {}) if HELP & set(argv) else _divide(argv, parser.flags)
    options, sweep = parser.parse(mine), read_sweep(str(name))
    check_range("--seeds", sweep.seeds if options["seeds"] is None else options["seeds"], 1, MAX_SEEDS)
    grid = sweep.grid | read_grid(axes)

    atexit.register(gc.freeze)  # Or the collector would walk through all of torch's objects at exit.
    with without_collections():
        from roadrisk.cli.variants import resolve_variants  # isort: skip (It quietens Lightning first.)
        from roadrisk.analysis.sweeps.schedule import run_sweep

    configs, full = resolve_variants(sweep, flags, grid)
    first = configs[full]
    count = options["seeds"] or (1 if first.simulated and name in packaged_sweeps() else sweep.seeds)
    check_range("The last seed", first.seed + count - 1, 0, MAX_SEED)
    against = choose_reference(options["against"], list(configs)) or full
    sweep = replace(sweep, against=against, metrics=metric_names(options["metrics"]) or sweep.metrics)
    seeds = range(first.seed, first.seed + count)
    run_sweep(sweep, configs, seeds, options["out"], options["wandb"], preload="roadrisk.cli.quiet")
