"""The leak guard: what the user is told about each input's strength."""

import shlex

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.table import leaks
from roadrisk.datamodules.tabular.table.cells import Cells
from roadrisk.datamodules.tabular.table.classes import Target
from roadrisk.datamodules.tabular.table.inputs import Input


def guard(where: str, outcome: Cells, records: Records, dropped: list[str], allowed: list[str]) -> list[str]:
    """Stop at an input that gives the outcome away. Otherwise give notes on how strong each is."""
    target, classes = Target(outcome), records.schema["classes"]
    if len(target.counts) > leaks.BINS:  # Too many to tell apart, so only the classes are.
        values, shown = records.rows["label"].to_numpy(), list(classes)
        members = {f"class {name}": [label] for label, name in enumerate(classes)}
    else:
        index = {word: i for i, word in enumerate(target.counts)}
        values = target.cells.spread(target.cells.words.replace_strict(index)).to_numpy()
        members = {f"class {name}": [index[w] for w in words if w in index] for name, words in classes.items()}
        shown = [f"{target.cells.name} {target.shown[word]}" for word in index]
    columns = {name: plain["column"] for plain in records.schema["inputs"] for name in Input(**plain).names}
    found = leaks.examine(records.rows, list(columns), values, members, shown)
    ranked = sorted(found, key=lambda name: -found[name].auc)
    leaking = {columns[name]: found[name].evidence for name in ranked if found[name].evidence}
    if refused := [name for name in leaking if name not in allowed]:
        evidence = "".join(f"\n  {name}: {leaking[name]}." for name in refused)
        quoted = ([f'"{name}"' if "," in name else name for name in (*given, *refused)] for given in (dropped, allowed))
        drop, allow = (shlex.quote(",".join(names)) for names in quoted)
        raise UserError(
            f"{where}: these columns give {target.cells.name} away.{evidence}\n"
            f"Leave them out with --data.drop {drop}. If they are known before the outcome is, keep them with "
            f"--data.allow {allow}."
        )
    notes = [f"ALLOWED, though it gives the outcome away: {name}: {why}." for name, why in leaking.items()]
    strengths = ", ".join(f"{name} {found[name].auc:.2f}" for name in ranked)
    return [*notes, f"Inputs, strongest first, with the AUC of each alone for its best class: {strengths}."]
