"""`roadrisk score`."""

from collections.abc import Sequence
from pathlib import Path

from roadrisk.cli import without_collections
from roadrisk.cli.options import Parser, subject
from roadrisk.core.errors import check_range


def run(argv: Sequence[str]) -> None:
    parser = Parser("score FILE", "Measure anyone's predictions as a run's are: a CSV, Parquet, Excel or .npz file.")
    name, argv = subject(argv, parser.usage, "")
    parser.add_out()
    parser.add("fps", type=float | None, help="Video: scores per second, for arrays and columns that count frames.")
    parser.add("threshold", type=float | None, help="Video: the risk that is an alarm. Default: the file's own.")
    parser.add("classes", type=str | None, help="Severity: the classes from least to most severe, as 3,2,1.")
    options = parser.parse(argv)
    check_range("--fps", options["fps"], 0.1, 1000)
    check_range("--threshold", options["threshold"], 0, 1)

    with without_collections():
        from roadrisk.analysis.score.report import score_file
        from roadrisk.experiments.run_folder import new_folder

    path = Path(str(name)).expanduser()
    out = new_folder(options["out"], f"{path.stem}-scored")
    score_file(path, out, options["fps"], options["threshold"], options["classes"])
