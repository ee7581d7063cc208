"""From a sweep and the command's flags to each variant's resolved options."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from roadrisk.analysis.sweeps.definition import Options, Sweep, cells
from roadrisk.cli.train import options_of
from roadrisk.core.errors import UserError, suggest
from roadrisk.experiments.config import Config, as_text, decisive

Words = dict[str, list[str]]  # What follows each flag.
OF_THE_SWEEP = {"seed": "Use --seeds and --seed.", "out": "Use --out.", "wandb": "Use --wandb."}


def _as_words(options: Options) -> Words:
    return {key: [value] for key, value in options.items()}


def _resolve(shared: Words, own: Options) -> tuple[Config, set[str]]:
    """The options, and the flags that exist for them. Of `shared`, those that do not exist are left out."""
    options = shared | _as_words(own)
    recipe = options.pop("recipe")[0]

    def argv(keys: Iterable[str]) -> list[str]:
        return [word for key in keys for word in (f"--{key}={options[key][0]}", *options[key][1:])]

    known, resolve = options_of([recipe, *argv(options)])
    return resolve(argv(key for key in options if key in known or key in own))[0], {*known, "recipe"}


def _check_distinct(configs: Mapping[str, Config]) -> None:
    first: dict[str, str] = {}
    for label, config in configs.items():
        if (other := first.setdefault(as_text(decisive(config.plain())), label)) != label:
            raise UserError(f"With these options, the variants {other} and {label} are one and the same.")
    if len({config.seed for config in configs.values()}) > 1:
        raise UserError("The variants' recipes have different seeds. Give --seed, so that they share their splits.")


def resolve_variants(sweep: Sweep, flags: Words, grid: Mapping[str, list[str]]) -> tuple[dict[str, Config], str]:
    """Each variant by its label, and the label of the full model.

    The file's options come first, then the flags, then a variant's own and the grid's.
    """
    for key in OF_THE_SWEEP.keys() & set(grid).union(*sweep.variants.values(), sweep.options.keys() - {"seed"}):
        raise UserError(f"{key} is one option for the whole sweep. {OF_THE_SWEEP[key]}")
    shared = _as_words(sweep.options) | flags
    if sweep.reads and ("data.root" in shared or "data.root" in grid):
        shared.setdefault("dataset", [sweep.reads])
    shared |= _as_words(sweep.when.get(shared.get("dataset", [""])[0], {})) | flags
    if sweep.against is not None and sweep.against not in sweep.variants:
        raise UserError(f"{sweep.name}: against: no variant {sweep.against}. {suggest(sweep.against, sweep.variants)}")
    full = sweep.against or next(iter(sweep.variants))

    configs: dict[str, Config] = {}
    of_the_full, known, used = [], set[str](), set[str]()
    for cell in cells(sweep.variants, grid):
        own = sweep.variants[cell.base]
        fixed = {key: value for key, value in own.items() if key not in cell.point}
        try:
            config, exist = _resolve(shared | _as_words(cell.point), fixed)
        except UserError as error:
            raise UserError(f"{cell.base}: {error}" if len(sweep.variants) > 1 else error) from error
        point = [f"{key}={value}" for key, value in cell.point.items() if key in exist]
        label = ", ".join([cell.base, *point] if len(sweep.variants) > 1 or not point else point)
        configs[label] = config
        of_the_full += [label] * (cell.base == full)
        known |= exist
        used |= exist - own.keys() - cell.point.keys()
    for key in (*shared, *grid):
        if key not in known:
            hint = suggest(key, known)
            raise UserError(f"--{key}: no variant has this option. {hint if hint.endswith('?') else 'See --help.'}")
    for key in flags.keys() - used:
        raise UserError(f"--{key}: would have no effect, since the grid or each variant sets it.")
    _check_distinct(configs)

    if len(of_the_full) > 1:  # On a grid, the full model is the point that leaves the recipe as it is.
        with suppress(UserError):
            plain = decisive(_resolve(shared, sweep.variants[full])[0].plain())
            of_the_full.sort(key=lambda label: decisive(configs[label].plain()) != plain)
    return configs, of_the_full[0]
