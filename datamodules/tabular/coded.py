"""A publisher's tables of codes: found in a folder by their headers, and streamed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.archives import MAX_UNPACKED_GB, TEXT, chunks, holds_text, streams, unpacking, visible_files
from roadrisk.datamodules.sheets import EMPTY, text_header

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
    return pl.col(name).is_null() | _odd(name, pl.Int16).str.to_lowercase().is_in(list(EMPTY - {"none"})).fill_null(
        False
    )
