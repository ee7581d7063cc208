"""From the target's values to classes, the least severe first."""

import difflib
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any

import yaml

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import key
from roadrisk.datamodules.tabular.table.cells import Cells, words_of

MAX_CLASSES = 12
MAX_OPTION = 10_000  # characters
HURT = 4  # The rank of an injury that is not said to be slight or severe.
# The first pattern that a class's name has gives its rank.
RANKS = [
    (r"\b(no|not|non|without)\W?(apparent |visible |indication of )?(injur|hurt|harm)|\bun(injur|hurt|harm|damag)", 0),
    (r"^(no|none|false|n|o)$|\b(damage|pdo|property)", 0),
    (r"\bnon?\W?incapac|\bnot incapac|\bnon?\W?disabl|^b$|\bmoderate|\bmedium", 3),
    (r"\b(non?|not)\W?(evident|visible)", 1),
    (r"\bevident|\bvisible", 3),
    (r"\b(non?|not)\W?(fatal|ksi|serious|severe|killed|dead)|\balive|\bsurviv", 1.5),
    (r"\bpossible|\bcomplain|^c$", 1),
    (r"\b(slight|minor|light|low|mild)", 2),
    (r"\b(serious|severe|incapac|disabl|major|grave|hospital|high|ksi)|^a$", 5),
    (r"\b(fatal|killed|dead|death|died|deceased)|^k$", 7),
    (r"\b(critical|life)", 6),
    (r"\binjur|\bhurt|^(yes|true|y)$", HURT),
]
_ARROW = r"\s*(?:=>?|->|:)\s*"
NOBODY_HURT = r"\b(sem|sin|sans|senza|ohne|kein\w*|zonder|utan|bez)\b|ill?es[oa]|indemne|unverletzt"
# While an option is split, these stand in for the signs within a value, as in "Reported, not evident".
SIGNS = ",;<=>:+|[]{}"
HIDDEN = "".join(chr(0xE000 + i) for i in range(len(SIGNS)))
HIDE, SHOW = str.maketrans(SIGNS, HIDDEN), str.maketrans(HIDDEN, SIGNS)
TRUTHS = (("no", "false", "n", "0"), ("yes", "true", "y", "1"))


def _rank(name: str) -> float | None:
    text = name.lower().replace("_", " ")
    return next((rank for pattern, rank in RANKS if re.search(pattern, text)), None)


def by_words(names: Sequence[str]) -> list[str] | None:
    ranks = {name: rank for name in names if (rank := _rank(name)) is not None}
    if len(names) == 2:  # Beside more classes, "other" could stand anywhere.
        ranks |= {name: 1.5 for name in names if name.lower() in ("other", "rest")}
    return sorted(names, key=ranks.__getitem__) if len(set(ranks.values())) == len(names) else None


def _by_numbers(names: Sequence[str]) -> list[str] | None:
    numbers = {name: float(found[0]) for name in names if (found := re.match(r"-?\d+(\.\d+)?", name))}
    return sorted(names, key=numbers.__getitem__) if len(numbers) == len(names) else None


def _by_values(classes: Mapping[str, Sequence[str]]) -> list[str] | None:
    """KA after BCO, where the values are known words and no two classes interleave."""
    owner = {word: name for name, words in classes.items() for word in words}
    order = [name for name, _ in groupby(by_words(list(owner)) or [], owner.__getitem__)]
    return order if len(order) == len(classes) else None


def evident_order(counts: Mapping[str, int]) -> list[str] | None:
    """Known words; 0 and 1; or 0 to 2 or 3 with none commoner than the last. Other numbers may run either way."""
    order = _by_numbers(list(counts)) or []
    falling = len(order) <= 4 and all(counts[a] >= counts[b] for a, b in pairwise(order))
    from_zero = order == [str(n) for n in range(len(counts))] and (falling or len(order) == 2)
    return order if from_zero else by_words(list(counts))


def _likely_order(counts: Mapping[str, int]) -> list[str]:
    """For the user to check. Numbers end at a gap, or after KABCO's five, since later ones mostly mean unknown."""
    if (order := _by_numbers(list(counts))) and all(re.fullmatch(r"-?\d+", word) for word in order):
        order = [word for word in order if int(word) >= 0]
        run = [word for i, word in enumerate(order[:5]) if int(word) == int(order[0]) + i]
        order = run if len(run) > 1 else order
    if order:
        return order[::-1] if counts[order[0]] == min(counts[word] for word in order) else order
    return sorted(counts, key=lambda word: (not (_rank(word) == 0 or re.search(NOBODY_HURT, word)), -counts[word]))


def order_note(classes: Mapping[str, Sequence[str]]) -> str:
    note = f"Classes from least to most severe: {', '.join(classes)}."
    if _by_values(classes) == list(classes)[::-1]:
        return f"{note} Their values say the REVERSE: --data.classes starts with the least severe."
    return note


class Target:
    """The values of the target column, each under its one spelling."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.counts: Counter[str] = Counter()
        self.shown: dict[str, str] = {}
        rows = zip(cells.counts.tolist(), cells.words, cells.values, cells.numbers, strict=True)
        for count, word, value, number in sorted(rows, key=lambda row: -row[0]):
            if word is not None:
                self.counts[word] += count
                self.shown.setdefault(word, value if number is None else word)

    def listing(self, words: Sequence[str] | None = None) -> str:
        words = words or _by_numbers(list(self.counts)) or list(self.counts)
        found = ", ".join(f"{self.shown[word][:40]} ({self.counts[word]:,})" for word in words[: MAX_CLASSES + 3])
        return (found or "no value") + (", ..." if len(words) > MAX_CLASSES + 3 else "")

    def own_classes(self) -> dict[str, list[str]]:
        """A class for each value, where their order is evident."""
        known = self.cells.known & ~self.cells.lower.str.contains(r"\bunknown\b|\bnot (known|reported|recorded|stated)")
        words = list(dict.fromkeys(self.cells.words.filter(known)))
        if not 2 <= len(words) <= MAX_CLASSES:
            raise UserError(
                f"--data.target {self.cells.name}: has {len(words):,} values, and a target needs 2 to {MAX_CLASSES}. "
                f"Found: {self.listing()}. Name another column, or merge values with --data.classes."
            )
        counts = {word: self.counts[word] for word in words}
        if not (order := evident_order(counts)):
            likely = _likely_order(counts)
            others = [word for word in words if word not in likely]
            raise UserError(
                f"--data.target {self.cells.name}: its values do not say which is more severe, or whether one means "
                f"unknown: {self.listing()}.\nList the classes from least to most severe; other values are left out. "
                f"Check this guess{f', which leaves out {self.listing(others)}' if others else ''}:\n"
                f"  --data.classes {shlex.quote(','.join(self.shown[word] for word in likely))}"
            )
        if set(order) <= {*TRUTHS[0], *TRUTHS[1]} and re.search("surviv|alive|unhurt|uninjured", key(self.cells.name)):
            order = order[::-1]
        return {self.shown[word]: [word] for word in order}

    def _hiding(self, text: str) -> str:
        signed = (word for word in self.counts if set(word) & set(SIGNS) and re.search(r"[^\W\d]", word))
        for word in sorted(signed, key=len, reverse=True)[: 10 * MAX_CLASSES]:
            text = re.sub(re.escape(word), lambda found: found[0].translate(HIDE), text, flags=re.IGNORECASE)
        return text

    def chosen_classes(self, option: Any) -> dict[str, list[str]]:
        """Each class with its values, from --data.classes."""
        given = self._structure(option) if isinstance(option, str) else _as_lists(option)
        if isinstance(given, list) and any(isinstance(item, dict) for item in given):
            maps = (item if isinstance(item, dict) else {self._name(item): item} for item in given)
            given = {name: value for item in maps for name, value in item.items()}
        if isinstance(given, dict):
            pairs = self._mapped(given)
        else:
            pairs = [(self._name(item), item) for item in (given if isinstance(given, list) else [given])]
        classes: dict[str, list[str]] = {}
        for name, values in pairs:
            classes[name] = list(dict.fromkeys([*classes.get(name, []), *self._values(values)]))
        if twice := [word for word, count in Counter(w for ws in classes.values() for w in ws).items() if count > 1]:
            raise UserError(f"--data.classes: the value {twice[0]} is in two classes.")
        named = [word for words in classes.values() for word in words]
        for word in (word for word in named if word not in self.counts and not word.isdigit()):
            for close in difflib.get_close_matches(word, self.counts.keys() - named, n=1, cutoff=0.75):
                raise UserError(f"--data.classes: no row has {word}. Did you mean {self.shown[close]}?")
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise UserError(
                f"--data.classes: needs 2 to {MAX_CLASSES} classes, such as 0,1+2,3 or slight=0+1,severe=2+3, and "
                f"has {len(classes)}. {self.cells.name} has: {self.listing()}."
            )
        # A map is often written in the order of its codes, whatever they mean.
        names = list(classes)
        order = by_words(names) or _by_numbers(names) or _by_values(classes) if isinstance(given, dict) else None
        return {name: classes[name] for name in order or names}

    def _names_first(self, left: list[Any], right: list[Any]) -> bool:
        """The side of a map that has more of the file's values is the values. The other is the classes."""
        return len(set(self._values(right)) & set(self.counts)) > len(set(self._values(left)) & set(self.counts))

    def _mapped(self, given: Mapping[Any, Any]) -> list[tuple[str, Any]]:
        given = {left: right for left, right in given.items() if right not in (None, "", "null", "~")}
        has_lists = any(isinstance(values, list) for values in given.values())
        if self._names_first(list(given), list(given.values())) or has_lists:
            return [(self._name(name, own=True), values) for name, values in given.items()]
        return [(self._name(name, own=True), value) for value, name in given.items()]

    def _name(self, item: Any, *, own: bool = False) -> str:
        if isinstance(item, list):
            return "+".join(self._name(part, own=own) for part in item)
        if isinstance(item, bool):  # YAML reads no and yes as truth values.
            return TRUTHS[item][0] if own else self._values(item)[0]
        text = str(item).translate(SHOW).strip()
        return re.sub(r"^(-?\d+)\.0+$", r"\1", text)

    def _values(self, item: Any) -> list[str]:
        """The values that an item stands for: itself, a list, 1+2 or 1-3."""
        if isinstance(item, list):
            return [word for part in item for word in self._values(part)]
        (word,) = words_of([str(item).translate(SHOW)])
        if word in self.counts:
            return [word]
        if truths := next((some for some in TRUTHS if word in some[:2]), None):
            return [truth for truth in truths if truth in self.counts] or [truths[0]]
        if span := re.fullmatch(r"(\d{1,4}) ?(?:-|\.\.) ?(\d{1,4})", word):
            return [str(value) for value in range(int(span[1]), int(span[2]) + 1)]
        parts = [part.strip(" '\"") for part in re.split(r"[+|,]", self._hiding(str(item))) if part.strip()]
        return self._values(parts) if len(parts) > 1 else [word]

    def _structure(self, text: str) -> Any:
        """A list or a map, from JSON, YAML, or items with commas between them."""
        text = self._hiding(text.strip())
        if len(text) > MAX_OPTION or text.count("[") + text.count("{") > 10 * MAX_CLASSES:
            raise UserError(
                f"--data.classes: longer than the limit of {MAX_OPTION:,} characters, or nested too deeply."
            )
        if text.startswith("{") or "[" in text:
            return _bracketed(text)
        items = [item.strip(" '\"") for item in re.split(r"[,;<]" if re.search("[,;<]", text) else r"\s+", text)]
        split = [re.split(_ARROW, item, maxsplit=1) for item in items if item]
        if not (pairs := [pair for pair in split if len(pair) == 2]):
            return [item for (item,) in split]
        # An item on its own joins the values beside it (minor=1,2 and 1,2=minor), unless those are joined by +.
        names_first, plus = self._names_first(*map(list, zip(*pairs, strict=True))), "+" in text
        classes: list[tuple[str, list[str]]] = []
        for item in split if names_first else split[::-1]:
            if len(item) == 1 and classes and not plus and classes[-1][1] != [classes[-1][0]]:
                classes[-1][1].append(item[0])
            else:
                classes.append((item[0], [item[-1]]) if names_first else (item[-1], [item[0]]))
        merged: dict[str, list[str]] = {}
        for name, values in classes if names_first else classes[::-1]:
            merged.setdefault(name, []).extend(values)
        return merged


def _as_lists(given: Any) -> Any:
    """With a list for every tuple, range or array."""
    if isinstance(given, Mapping):
        return {name: _as_lists(values) for name, values in given.items()}
    return [_as_lists(item) for item in given] if isinstance(given, Iterable) and not isinstance(given, str) else given


def _bracketed(text: str) -> Any:
    """Every value as text, so that `no` stays a word."""
    spaced = re.sub(rf"""("[^"]*"|'[^']*')|{_ARROW}""", lambda found: found[1] or ": ", text)
    for whole in (spaced, f"[{spaced}]"):
        with suppress(yaml.YAMLError):
            if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(whole)) and whole[0] in "[{":
                return yaml.load(whole, yaml.BaseLoader)
    raise UserError(f"--data.classes {text}: neither a list nor a map. Write it as 0,1+2,3 or slight=0+1,severe=2+3.")
