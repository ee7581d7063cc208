"""The base of the datasets that a government publishes year by year.

Their tables of codes are found in a folder by their headers, and streamed, with an account of what is dropped.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import ClassVar

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.archives import MAX_UNPACKED_GB, TEXT, chunks, holds_text, streams, unpacking, visible_files
from roadrisk.datamodules.sheets import EMPTY, text_header
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.source import TableSource

# From a file's name and its header's cells to its table and its columns' canonical names, if it is one.
Recogniser = Callable[[str, list[str]], tuple[str, list[str]] | None]


@dataclass
class File:
    name: str
    path: Path
    table: str
    separator: str
    line_end: str
    header_line: int
    columns: list[str]
    # What `streams` calls it, while it is packed.
    member: str | None = None

    def unpacked(self, scratch: Path) -> "File":
        if self.member is None:
            return self
        with unpacking(self.path), NamedTemporaryFile(dir=scratch, suffix=".csv", delete=False) as out:
            for member, stream in streams(self.path, ""):
                if member == self.member:
                    out.writelines(chunks(self.name, stream, MAX_UNPACKED_GB))
        return replace(self, path=Path(out.name), member=None)

    def read(self, names: list[str]) -> pl.DataFrame:
        """Those columns. A packed file is parsed as it is unpacked, which is faster than writing it out first."""
        if self.member is None:
            return self.collect(self.scan().select(names))
        parts: list[pl.DataFrame] = []
        with unpacking(self.path):
            for stream in (stream for member, stream in streams(self.path, "") if member == self.member):
                for block in _whole_rows(chunks(self.name, stream, MAX_UNPACKED_GB), self.line_end.encode()):
                    part = replace(self, header_line=-1) if parts else self
                    parts.append(self.collect(part.scan(block).select(names)))
        return pl.concat(parts, rechunk=True)

    def scan(self, block: bytes | None = None) -> pl.LazyFrame:
        """The file or a block of it, as text under canonical names."""
        unique = [name if name and self.columns.index(name) == i else f"_{i}" for i, name in enumerate(self.columns)]
        return pl.scan_csv(
            self.path if block is None else block,
            has_header=False,
            skip_lines=self.header_line + 1,
            schema=dict.fromkeys(unique, pl.String),
            separator=self.separator,
            eol_char=self.line_end,
            encoding="utf8-lossy",
            glob=False,
            raise_if_empty=False,
        )

    def collect(self, rows: pl.LazyFrame) -> pl.DataFrame:
        try:
            return rows.collect(engine="streaming")
        except pl.exceptions.PolarsError as error:
            raise UserError(f"{self.name}: not a well-formed table ({str(error).splitlines()[0]}).") from error


def _whole_rows(pieces: Iterable[bytes], line_end: bytes) -> Iterator[bytes]:
    """The same bytes, cut only at the end of a line that is outside quotation marks."""
    held: list[bytes] = []
    quotes = 0
    for piece in pieces:
        end = piece.rfind(line_end) + 1
        quotes += piece.count(b'"') if b'"' in piece else 0
        if end and (quotes - piece.count(b'"', end)) % 2 == 0:
            yield b"".join([*held, memoryview(piece)[:end]])
            held, piece = [], piece[end:]
        held.append(piece)
    yield b"".join(held)


def _identify(name: str, path: Path, head: bytes, recognise: Recogniser) -> File | None:
    wide = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    line_end = "\n" if b"\n" in head else "\r"
    text = head.decode("utf-16" if wide else "utf-8-sig", "replace").replace(line_end, "\n").replace("\r", "")
    separator, line, cells = text_header(path, text, lambda cells: len(cells) > 3 and bool(recognise(name, cells)))
    if len(cells) <= 3 or not (found := recognise(name, cells)):
        return None
    if wide:
        raise UserError(f"{name}: saved as UTF-16, which cannot be streamed. Save it as UTF-8.")
    return File(name, path, found[0], separator, line_end, line - 1, found[1])


def find_files(root: Path, recognise: Recogniser) -> tuple[list[File], list[str]]:
    """The tables in a folder or an archive, and the names of the other text files."""
    files, others = [], []
    for path in filter(holds_text, visible_files(root) if root.is_dir() else [root]):
        within = path.relative_to(root).as_posix() if root.is_dir() else path.name
        with unpacking(path):
            for member, stream in streams(path, ""):
                if file := _identify(within + member, path, stream.read(2**16), recognise):
                    files.append(replace(file, member=None if path.suffix.lower() in TEXT else member))
                else:
                    others.append(within + member)
    return files, others


def text(name: str) -> pl.Expr:
    return pl.col(name).str.strip_chars()


def _odd(name: str, dtype: type[pl.DataType]) -> pl.Expr:
    """The text of the cells that are not plain integers. The rest are null, and so cost a text operation nothing."""
    return pl.when(pl.col(name).cast(dtype, strict=False).is_null()).then(name).str.strip_chars()


def integer(name: str, dtype: type[pl.DataType] = pl.Int16) -> pl.Expr:
    """30, 30.0 and 30,0 are 30. Anything else is null."""
    mended = _odd(name, dtype).str.replace(r"[.,]0*$", "")
    return pl.coalesce(pl.col(name).cast(dtype, strict=False), mended.cast(dtype, strict=False))


def is_blank(name: str) -> pl.Expr:
    says_empty = _odd(name, pl.Int16).str.to_lowercase().is_in(list(EMPTY - {"none"}))
    return pl.col(name).is_null() | says_empty.fill_null(False)


@dataclass
class PublishedSource(TableSource):
    """Options of a published dataset.

    Args:
        years: The years to use, such as 2017, 2016-2020 or 2017,2019. Default: all in the files.
    """

    OF_THE_FOLDER = (*TableSource.OF_THE_FOLDER, "years")
    FIRST_YEAR: ClassVar[int]

    years: int | list[int] | str | None = None

    @staticmethod
    def publishes(path: Path) -> bool:
        """Whether that can hold the publisher's several tables."""
        return path.is_dir() or (path.suffix.lower() == ".zip" and path.is_file())

    @property
    def files(self) -> Path:
        """`root`: a folder, or one zip."""
        return self.root.expanduser() if self.root and self.publishes(self.root.expanduser()) else self.folder

    @abstractmethod
    def read_unlabelled(self) -> Records:
        """Every record in the files' order, with or without an outcome, and whatever the filters say."""

    def chosen_years(self) -> list[int] | None:
        if self.years is None:
            return None
        words = re.split(r"[,\s]+", str(self.years).strip("[] "))
        parts = [re.fullmatch(r"(\d{4})(?:-(\d{4}))?", word) for word in words]
        spans = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
        if len(spans) < len(parts) or not all(span and span[0] >= self.FIRST_YEAR for span in spans):
            raise UserError(
                f"--data.years {self.years}: give years from {self.FIRST_YEAR} on, as 2017, 2016-2020 or 2017,2019."
            )
        return sorted({year for span in spans for year in span})

    def years_to_download(self) -> list[int]:
        """Also makes the folder."""
        if self.root is None or not (years := self.chosen_years()):
            raise UserError("--download needs --data.years, and --data.root for the folder to fill.")
        self.root.expanduser().mkdir(parents=True, exist_ok=True)
        return years


@dataclass
class Checker:
    """With `skip_bad`, what would be refused is left out or made missing, and counted."""

    years: list[int] | None
    skip_bad: bool
    steps: list[tuple[str, int]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The fields that no file of their table has.
    absent: set[str] = field(default_factory=set)
    # The records are only to be scored, by a command that has no --data.skip_bad.
    scoring: bool = False

    def drop(self, rows: pl.DataFrame, unwanted: pl.Expr, why: str) -> pl.DataFrame:
        kept = rows.filter(~unwanted.fill_null(False))
        if len(kept) < len(rows):
            totals = dict(self.steps)  # Each file adds to the same step.
            self.steps = list((totals | {why: totals.get(why, 0) + len(rows) - len(kept)}).items())
        return kept

    def refuse(self, problem: str, advice: str, otherwise: str) -> None:
        if not self.skip_bad:
            raise UserError(f"{problem}. {advice}{'' if self.scoring else ', or add --data.skip_bad true'}.")
        self.notes.append(f"{problem}. {otherwise}.")

    def note_outside(self, outside: int, rows: int, selection: str) -> None:
        if outside:
            self.notes.append(
                f"{outside:,} of {rows:,} rows are of a kind that the model was not trained on ({selection}). They are "
                "scored all the same, and their probabilities may be off."
            )

    def check_years(self, where: object, rows: pl.DataFrame, unit: str) -> None:
        if absent := sorted(set(self.years or []) - set(rows["year"].unique())):
            raise UserError(
                f"--data.years: {where} has no {unit} of {', '.join(map(str, absent))}. "
                "Without the option, `roadrisk data` lists its years."
            )

    def check_left(self, where: object, rows: pl.DataFrame, unit: str) -> None:
        if rows.is_empty():
            dropped = "; ".join(f"{count:,} {why}" for why, count in self.steps)
            why = f"Dropped: {dropped}." if dropped else "The files are empty."
            raise UserError(f"{where}: no {unit} is left. {why}")
