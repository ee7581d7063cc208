"""A column as text. Each distinct cell is cleaned and parsed once, however many rows have it."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError, suggest
from roadrisk.datamodules.sheets import EMPTY, key
from roadrisk.datamodules.tabular.dates import hour, without_clock, without_date

SPREADSHEET_ERRORS = ("#value!", "#div/0!", "#ref!", "#null!")
# "None" is an answer in a crash table: no belt, no injury.
BLANK = [*(EMPTY - {"none"}), ".", "?", "--", "\u2013", "\u2014", "<na>", "nat", *SPREADSHEET_ERRORS]
UNKNOWN = r"^(unknown|unk|not (known|recorded|reported|stated|available|applicable)|missing|unspecified)$"
_POINT = r"^[-+]?(\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d{3})?(\.\d*)?(e[-+]?\d+)?$"
_COMMA = r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?(e[-+]?\d+)?$"


def factorise(text: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct values of text without nulls, and which of them each row has."""
    codes = text.cast(pl.Enum(distinct := text.unique(maintain_order=True))).to_physical()
    return distinct, codes.to_numpy().astype(np.uint32)


def _tidy(text: pl.Expr) -> pl.Expr:
    text = text.str.normalize("NFKC").str.replace_all(r"[\u200b\ufeff\x00]", "").str.replace_all(r"\s+", " ")
    return text.str.strip_chars().str.replace(r"""^="(.*)"$|^'([^']*)$""", "$1$2")  # A spreadsheet's marks for text.


def _digits(text: pl.Expr) -> pl.Expr:
    """Without a currency or per cent sign, or spaces between thousands."""
    text = text.str.replace_all(r"\s?[$€£%]\s?", "").str.replace("\u2212", "-").str.replace(r"^\(([\d.,]+)\)$", "-$1")
    return text.str.replace_all(r"[ '\u2019](\d{3})\b", "$1").str.replace(r"^([\d.,]+)-$", "-$1")


@dataclass
class Cells:
    """`values` are the distinct cells, null where blank, and `codes` says which of them each row has."""

    name: str
    values: pl.Series
    codes: np.ndarray
    # What 1,234 means where the column does not show it.
    decimal_comma: bool = False

    @classmethod
    def of(cls, name: str, column: pl.Series, decimal_comma: bool = False) -> "Cells":
        distinct, codes = factorise(column.cast(pl.String).fill_null(""))
        tidy = pl.select(_tidy(pl.lit(distinct))).to_series()
        values = pl.select(pl.when(~tidy.str.to_lowercase().is_in(BLANK)).then(tidy)).to_series()
        return cls(name, values, codes, decimal_comma)

    def where(self, kept: np.ndarray) -> "Cells":
        used, codes = np.bincount(self.codes[kept], minlength=len(self.values)) > 0, self.codes[kept]
        return Cells(self.name, self.values.filter(used), (used.cumsum(dtype=np.uint32) - 1)[codes], self.decimal_comma)

    def parse(self, parsed: pl.Expr) -> pl.Series:
        """An expression of the column `text`, for each distinct cell."""
        return self.values.to_frame("text").select(parsed).to_series()

    def spread(self, distinct: pl.Series) -> pl.Series:
        """From a value per distinct cell to one per row."""
        return distinct.gather(self.codes)

    def count(self, holds: pl.Series) -> int:
        """The rows whose cell it holds for."""
        return int(self.counts[holds.fill_null(False).to_numpy()].sum())

    @cached_property
    def days(self) -> "Cells":
        """The distinct cells without their time of day. There are far fewer of them."""
        days = self.words.to_frame("text").select(without_clock(pl.col("text").fill_null("")))
        return Cells(self.name, *factorise(days.to_series()))

    @cached_property
    def hours(self) -> pl.Series:
        distinct, codes = factorise(self.parse(without_date(pl.col("text").fill_null(""))))
        return distinct.to_frame("text").select(hour(pl.col("text"))).to_series().gather(codes)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    @cached_property
    def lower(self) -> pl.Series:
        return self.values.str.to_lowercase()

    @cached_property
    def known(self) -> pl.Series:
        """Neither blank nor a word for unknown."""
        return (~self.lower.str.contains(UNKNOWN)).fill_null(False)

    @cached_property
    def _spellings(self) -> pl.DataFrame:
        text, plain = pl.col("text"), self.values.cast(pl.Int64, strict=False)
        if plain.count() == self.values.count() or self.lower.str.contains(r"[a-df-z:]").all():
            return pl.DataFrame({"point": plain, "comma": plain}).cast(pl.Float64)
        digits = self.lower.to_frame("text").select(_digits(text))
        return digits.select(
            point=pl.when(text.str.contains(_POINT)).then(text.str.replace_all(",", "")),
            comma=pl.when(text.str.contains(_COMMA)).then(text.str.replace_all(r"\.", "").str.replace(",", ".")),
        ).cast(pl.Float64, strict=False)

    @property
    def comma_votes(self) -> int:
        """The cells that are numbers only with a decimal comma, less those that are only with a point."""
        return self._spellings["comma"].count() - self._spellings["point"].count()

    @cached_property
    def numbers(self) -> pl.Series:
        comma = self.comma_votes > 0 or (self.comma_votes == 0 and self.decimal_comma)
        number = pl.coalesce("comma", "point") if comma else pl.coalesce("point", "comma")
        return self._spellings.select(pl.when(number.is_finite()).then(number)).to_series()

    @cached_property
    def words(self) -> pl.Series:
        """One spelling for each value: lower case, no full stop, and 3 for 3.0 and 03."""
        number = pl.when(self.numbers.abs() < 1e15).then(self.numbers + 0.0)
        text = self.lower.str.strip_suffix(".")
        return pl.select(pl.coalesce(number.cast(pl.String).str.strip_suffix(".0"), text)).to_series()

    @property
    def plain(self) -> pl.Series:
        """Numbers if all cells are numbers, and else words."""
        return self.numbers if self.numbers.count() == self.values.count() else self.words

    @cached_property
    def distinct(self) -> int:
        return self.lower.drop_nulls().n_unique()

    @cached_property
    def filled(self) -> int:
        return self.count(self.values.is_not_null())


def words_of(values: Iterable[object]) -> list[str]:
    """Values from an option, spelt as `Cells.words` spells a file's."""
    cells = Cells.of("", pl.Series([str(value) for value in values], dtype=pl.String))
    return cells.spread(cells.words).fill_null("").to_list()


@dataclass
class Sheet:
    """A table's columns, found by name in any letter case."""

    name: str
    columns: dict[str, Cells]
    rows: int

    @cached_property
    def _by_name(self) -> dict[str, Cells]:
        return {spell(name): cells for spell in (key, str.lower) for name, cells in reversed(self.columns.items())}

    def get(self, name: object) -> Cells | None:
        return self._by_name.get(str(name).lower()) or self._by_name.get(key(name))

    def find(self, flag: str, name: object) -> Cells:
        if found := self.get(name):
            return found
        raise UserError(f"{flag} {name}: {self.name} has no such column. {suggest(str(name), self.columns)}")

    def listed(self, option: str | Iterable[object] | None) -> list[str]:
        """The names in an option: a list, or text with commas."""
        if option is None or (isinstance(option, Iterable) and not isinstance(option, str)):
            return [] if option is None else [str(name) for name in option]
        text = str(option).strip()
        if self.get(text) and ("," not in text or text in self.columns):
            return [text]
        line = " ".join(re.sub(r"^\[(.*)\]$", r"\1", text).replace(";", ",").split())
        names = filter(None, (name.strip(" '") for name in next(csv.reader([line], skipinitialspace=True))))
        return [part for name in names for part in ([name] if self.get(name) else self._several(name))]

    def _several(self, text: str) -> list[str]:
        parts = re.split(r"[+\s]+", text)
        return parts if self.get(parts[0]) else [text]

    def where(self, kept: np.ndarray) -> "Sheet":
        if kept.all():
            return self
        return Sheet(self.name, {name: cells.where(kept) for name, cells in self.columns.items()}, int(kept.sum()))
