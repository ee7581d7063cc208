"""What a table holds and lacks."""

from itertools import accumulate
from operator import sub
from typing import Any

from roadrisk.datamodules.tabular.records import Records


def summarise(records: Records) -> dict[str, Any]:
    rows = records.rows
    read = len(rows) + sum(dropped for _, dropped in records.steps)
    left = accumulate((dropped for _, dropped in records.steps), sub, initial=read)
    return {
        "rows": len(rows),
        "classes": records.class_counts(rows),
        "years": rows["year"].drop_nulls().unique().sort().to_list(),
        "read": read,
        "steps": [
            {"step": step, "dropped": n, "left": rest}
            for (step, n), rest in zip(records.steps, list(left)[1:], strict=True)
        ],
        "variables": [variable.name for variable in records.variables],
        "kinds": records.kinds,
        "lacking": records.lacking,
        "missing_values": {v.name: count for v in records.variables if (count := rows[v.name].null_count())},
        "simulated": records.simulated,
        "notes": records.notes,
    }


def by_class(counts: dict[str, int]) -> str:
    return ", ".join(
        f"{count:,} {name if name[:1].isalpha() else f'of class {name}'}" for name, count in counts.items()
    )


def by_kind(kinds: dict[str, str]) -> dict[str, str]:
    """The columns of each kind, the inputs first."""
    order = sorted(set(kinds.values()), key=lambda kind: ("(" in kind, kind))
    return {kind: ", ".join(name for name in kinds if kinds[name] == kind) for kind in order}


def describe(summary: dict[str, Any]) -> str:
    rows, years, lacking = summary["rows"], summary["years"], summary["lacking"]
    lines = [f"{summary['read']:>10,} rows read"]
    lines += [f"{-step['dropped']:>10,} {step['step']}: {step['left']:,} left" for step in summary["steps"]]
    classes = by_class(summary["classes"])
    lines += [
        f"{rows:>10,} rows: {classes}",
        f"{len(summary['variables'])} variables" + (f"; years: {', '.join(map(str, years))}." if years else "."),
    ]
    lines += [f"  {kind}: {names}" for kind, names in by_kind(summary["kinds"]).items()]
    if lacking:
        lines.append(f"These files lack: {', '.join(lacking)}.")
    gaps = [
        f"{name} {n / rows:.0%}"
        for name, n in summary["missing_values"].items()
        if n > rows / 100 and name not in lacking
    ]
    if gaps:
        lines.append(f"Missing values, which are kept: {', '.join(gaps)}.")
    return "\n".join(lines + summary["notes"])
