"""A table of predictions, for frames or for records. Columns are found in any spelling, and mistakes named by row."""

import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import key
from roadrisk.datamodules.tabular.table.cells import Cells, factorise, words_of
from roadrisk.datamodules.tabular.table.classes import MAX_CLASSES, evident_order
from roadrisk.datamodules.tabular.table.formats import PARQUET, read_parquet, read_sheet
from roadrisk.datamodules.video.records import SPLITS
from roadrisk.metrics.saliency import NAMES

HEADINGS = ("video", "sample", "time_s", "frame", "risk", "score", "accident_s", "collision_s", "label", "id", "split")

MAX_FRAMES = 10_000_000
RISK = ("risk", "score")
OF_GAZE = (*NAMES, *(f"centre_{name}" for name in NAMES))
SAMPLE = ("split", "sample")

PROBABILITY = re.compile(r"(?i:p|prob|proba|probability)(?:[ _.-]|(?=[A-Z][a-z]|\d))(.+)", re.DOTALL)
ROUNDING = 0.02
OF_A_RUN = ["split", "id", "group", "label", "predicted"]


class Columns:
    """A Parquet file's values stay exactly as they are. Those of other files are read as any user's table is."""

    def __init__(self, path: Path) -> None:
        self.path, self.notes = path, list[str]()
        self.found: list[pl.Series | Cells]
        if path.suffix.lower() in PARQUET:
            rows = read_parquet(path)
            self.found, self.rows = [c for c in rows if not (c.dtype.is_nested() or c.dtype == pl.Binary)], len(rows)
        else:
            sheet = read_sheet(path, HEADINGS)
            self.found, self.rows = list(sheet.columns.values()), sheet.rows
        self.names = [column.name for column in self.found]
        if not self.rows:
            raise UserError(f"{path}: has no rows below its header.")

    def name(self, *meanings: str) -> str | None:
        """The file's own name for the first of those columns that it has."""
        for meaning in meanings:
            if len(alike := [name for name in self.names if key(name) == key(meaning)]) > 1:
                raise UserError(f"{self.path}: has both {alike[0]} and {alike[1]}. Rename or delete one.")
            if alike:
                return alike[0]
        return None

    def need(self, what: str, *meanings: str) -> str:
        if name := self.name(*meanings):
            return name
        found = ", ".join(self.names)[:300]
        raise UserError(f"{self.path}: has no column {' or '.join(meanings)}, for {what}. Found: {found}.")

    def refuse(self, wrong: pl.Series, name: str, cause: str) -> None:
        """Stop if any row is `wrong`, with that column's cell in the first."""
        if len(rows := wrong.arg_true()):
            cell, more = self.text(name)[rows[0]], f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
            shown = "empty" if cell is None else repr(cell[:60])
            raise UserError(f"{self.path}, record {rows[0] + 1:,}{more}: {name} is {shown}. {cause}")

    def text(self, name: str) -> pl.Series:
        column = self.found[self.names.index(name)]
        return column.spread(column.values) if isinstance(column, Cells) else column.cast(pl.String)

    def names_in(self, name: str) -> pl.Series:
        """Text that every row must have."""
        self.refuse((text := self.text(name)).is_null(), name, "Every row needs one.")
        return text

    def numbers(self, name: str | None) -> pl.Series:
        """Null where a cell is empty, or the file has no such column."""
        if name is None:
            return pl.repeat(None, self.rows, dtype=pl.Float64, eager=True)
        column = self.found[self.names.index(name)]
        if isinstance(column, pl.Series) and (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            self.refuse(column.cast(pl.Float64).is_infinite(), name, "It must be a finite number.")
            return column.cast(pl.Float64).fill_nan(None)
        cells = column if isinstance(column, Cells) else Cells.of(name, column)
        unread = cells.numbers.is_null() & (cells.lower != "none").fill_null(False)
        self.refuse(cells.spread(unread), name, "It must be a number.")
        percent = cells.values.str.ends_with("%").fill_null(False)
        return cells.spread((cells.numbers / 100).zip_with(percent, cells.numbers))

    def probabilities(self, name: str) -> pl.Series:
        values = self.numbers(name)
        advice = "It must be from 0 to 1: put logits through a sigmoid or a softmax first."
        self.refuse(~values.is_between(0, 1).fill_null(False), name, advice if not values.has_nulls() else "Fill it.")
        return values

    def splits(self) -> pl.Series:
        """All rows are of the test split, unless the file says otherwise."""
        if not (name := self.name("split")):
            return pl.repeat("test", self.rows, eager=True)
        splits = self.text(name).str.to_lowercase().replace_strict(SPLITS, default=None, return_dtype=pl.String)
        self.refuse(splits.is_null(), name, "It must be train, val or test.")
        return splits

    def held_out(self, table: pl.DataFrame) -> pl.DataFrame:
        """Without the training rows, which are noted, as are groups that they share with the test."""
        train, rest = table.filter(split="train"), table.filter(pl.col("split") != "train")
        if rest.is_empty():
            raise UserError(f"{self.path}: all rows are of the train split. Give validation or test rows.")
        if len(train):
            self.notes.append(f"{len(train):,} rows of the train split are left out.")
        if shared := rest.filter(split="test").join(train, "group", "semi")["group"].n_unique():
            self.notes.append(f"OVERLAP: {shared:,} groups have rows in both the train and the test split.")
        return rest


def _seconds(columns: Columns, name: str | None, fps: float | None) -> pl.Series:
    """A column of times, which counts frames if its name says so."""
    if name is None or "frame" not in name.lower():
        return columns.numbers(name)
    if fps is None:
        raise UserError(f"{columns.path}: {name} counts frames, so give their rate with --fps.")
    return columns.numbers(name) / fps


def _of_the_sample(columns: Columns, table: pl.DataFrame, column: str, name: str) -> pl.DataFrame:
    """A time that only some of a sample's rows give holds for all of them, if it is the only one."""
    value = pl.col(column)
    unclear = table.select(value.is_null() & (value.drop_nulls().n_unique().over(SAMPLE) > 1)).to_series()
    columns.refuse(unclear, name, "Its video has several, so every row needs the one that it is measured against.")
    return table.with_columns(value.fill_null(value.max().over(SAMPLE)))


def _events(columns: Columns, table: pl.DataFrame, fps: float | None) -> pl.DataFrame:
    name = columns.need("the time of the accident, empty for none", "accident_s", "collision_s", "accident_frame")
    onset = columns.name("onset_s", "onset_frame")
    accident_s, onset_s = pl.col("accident_s"), pl.col("onset_s")
    table = table.with_columns(accident_s=_seconds(columns, name, fps), onset_s=_seconds(columns, onset, fps))
    labels = columns.numbers(columns.name("label"))
    # The field's lists give a clip without an accident -1, or label it 0 and give it any time.
    label = pl.lit(table.with_columns(label=labels).select(pl.col("label").max().over(SAMPLE)).to_series())
    table = table.with_columns(pl.when((time >= 0) & label.ne_missing(0)).then(time) for time in (accident_s, onset_s))
    columns.refuse(table["accident_s"] == 0, name, "No frame comes before that. Leave it empty for no accident.")
    table = _of_the_sample(columns, table, "accident_s", name)
    columns.refuse(table.select(accident_s.is_null() & (label > 0)).to_series(), name, "Its label says there is one.")
    if onset:
        late = table.select(onset_s.is_not_null() & (onset_s <= accident_s).ne_missing(True)).to_series()
        columns.refuse(late, onset, f"It needs a {name} that is no earlier.")
    return table.with_columns(onset_s.fill_null(onset_s.max().over(*SAMPLE, "accident_s")))


def read_frames(columns: Columns, fps: float | None) -> pl.DataFrame:
    """The predictions table. It has thresholds only if the file does."""
    if columns.rows > MAX_FRAMES:
        raise UserError(f"{columns.path}: has more than the limit of {MAX_FRAMES:,} frames.")
    video = columns.need("the video's name", "video", "sample")
    sample, group = columns.name("sample") or video, columns.name("group") or video
    time = columns.need("the frame's time", "time_s", "frame")
    table = pl.DataFrame(
        {"split": columns.splits()}
        | {ours: columns.names_in(name) for ours, name in (("sample", sample), ("video", video), ("group", group))}
        | {"time_s": _seconds(columns, time, fps), "risk": columns.probabilities(columns.need("the score", *RISK))}
    )
    columns.refuse(~(table["time_s"] >= 0).fill_null(False), time, "It must be 0 or more.")
    for ours, name in (("video", video), ("group", group)):
        changes = table.select(pl.col(ours) != pl.col(ours).first().over(SAMPLE)).to_series()
        columns.refuse(changes, name, f"An earlier row of this {sample} has another.")
    repeated = ~table.select(pl.struct(*SAMPLE, "time_s").is_first_distinct()).to_series()
    columns.refuse(repeated, time, f"Its {sample} has that already. Name overlapping windows in a column `sample`.")
    table = _events(columns, table, fps)
    if threshold := columns.name("threshold"):
        table = table.with_columns(threshold=columns.numbers(threshold))
        columns.refuse(table["threshold"].is_null(), threshold, "Give every row one, or delete the column.")
    if fold := columns.name("fold"):
        table = table.with_columns(fold=columns.text(fold))
    gaze = {ours: columns.numbers(found) for ours in OF_GAZE if (found := columns.name(ours))}
    return columns.held_out(table.with_columns(**gaze))


def class_columns(columns: Columns) -> dict[str, str]:
    """Each class, with the name of its probabilities."""
    return {match[1]: name for name in columns.names if (match := PROBABILITY.fullmatch(name))}


def _class_of(word: str, classes: list[str]) -> str | None:
    """By its very spelling, else as the same word or number, else by its letters and digits."""
    for spell in (str, lambda text: words_of([text])[0], key):
        if len(alike := [name for name in classes if spell(name) == spell(word)]) == 1:
            return alike[0]
    return None


def _classes_in(columns: Columns, name: str, classes: list[str]) -> pl.Series:
    distinct, codes = factorise(columns.names_in(name))
    known = [_class_of(word, classes) for word in distinct[: 10 * MAX_CLASSES]]
    found = pl.Series(known, dtype=pl.String).extend_constant(None, len(distinct) - len(known)).gather(codes)
    columns.refuse(found.is_null(), name, f"The columns of probabilities are for {', '.join(classes)} only.")
    return found


def _ordered(columns: Columns, classes: list[str], given: str | None) -> list[str]:
    """From the least severe. Libraries save classes in alphabetical order, so that of the columns says nothing."""
    if given:
        order = [_class_of(word.strip(), classes) or "" for word in given.split(",")]
        if sorted(order) != sorted(classes):
            raise UserError(f"--classes {given}: must name each of {', '.join(classes)} once.")
        return order
    if columns.names[: len(OF_A_RUN)] == OF_A_RUN and columns.name("fold"):
        return classes
    counts = Counter(_classes_in(columns, columns.need("the true class", "label"), classes))
    if not (named := evident_order({name: counts[name] for name in classes})):
        raise UserError(
            f"{columns.path}: the names of its classes do not say which is more severe. List them from the least "
            f"severe, as in --classes {shlex.quote(','.join(classes))}"
        )
    columns.notes.append(f"Classes from least to most severe: {', '.join(named)}.")
    return named


def read_records(columns: Columns, order: str | None) -> pl.DataFrame:
    """The predictions table."""
    headings = class_columns(columns)
    if not 2 <= len(headings) <= MAX_CLASSES:
        raise UserError(
            f"{columns.path}: needs a column p_<class> for each of 2 to {MAX_CLASSES} classes, and has {len(headings)}."
        )
    label = columns.need("the true class", "label")
    labels = columns.names_in(label).unique(maintain_order=True).to_list()
    spelt = {word.lower(): word for word in labels if word not in headings}  # As the rows do, not the header.
    headings = {name if name in labels else spelt.get(name.lower(), name): found for name, found in headings.items()}
    classes = _ordered(columns, list(headings), order)
    p = np.column_stack([columns.probabilities(headings[name]) for name in classes])
    total = p.sum(axis=1, keepdims=True)
    off = pl.Series(abs(total[:, 0] - 1) > ROUNDING + 1e-9)
    columns.refuse(off, headings[classes[0]], "The probabilities of its row do not add up to 1.")
    p = np.where(abs(total - 1) > 1e-6, p / total, p)

    record, group, said = (columns.name(name) for name in ("id", "group", "predicted"))
    numbers = pl.int_range(1, columns.rows + 1, eager=True).cast(pl.String).str.zfill(len(str(columns.rows)))
    ids = columns.names_in(record) if record else numbers
    table = pl.DataFrame(
        {
            "split": columns.splits(),
            "id": ids,
            "group": columns.names_in(group) if group else ids,
            "label": _classes_in(columns, label, classes),
            "predicted": _classes_in(columns, said, classes) if said else pl.Series(classes).gather(p.argmax(axis=1)),
        }
        | {f"p_{name}": column for name, column in zip(classes, p.T, strict=True)}
    )
    if record:
        repeated = ~table.select(pl.struct("split", "id").is_first_distinct()).to_series()
        columns.refuse(repeated, record, "An earlier row has it too. A name that rows share belongs in `group`.")
    if not said:
        columns.notes.append("The file has no column `predicted`, so the likeliest class counts.")
    return columns.held_out(table)
