"""What a check says."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeVar

from matplotlib.figure import Figure

from roadrisk.core.errors import UserError

T = TypeVar("T")
Status = Literal["problem", "clear", "info", "not_checked"]
QUESTIONS = {
    "controls": "Does the model beat each control?",
    "paper_metrics": "Do the papers' metrics tell it from a control?",
    "repeat": "Do the stored scores come again?",
    "shared_sources": "Do training and test share source videos?",
    "duplicate_frames": "Do training and test share footage?",
    "later_frames": "Do later frames change earlier scores?",
    "frozen": "Does a still picture do as well?",
    "blanked": "Does no picture at all do as well?",
    "shuffled": "Does the order of the frames matter?",
    "text": "Does the result rest on a sentence written after the crash?",
    "gaze": "Does the result rest on the driver's recorded gaze?",
    "shared_crashes": "Do training and test share crashes?",
    "duplicate_records": "Do training and test share records?",
    "leaking_inputs": "Does an input give the outcome away?",
    "smote": "What would SMOTE before the split have reported?",
    "slices": "Does it do worse in some conditions?",
}


@dataclass
class Finding:
    status: Status
    answer: str
    evidence: list[dict[str, Any]] = field(default_factory=list)  # The rows of one table. An interval is a list.
    picture: Figure | None = None


def once(load: Callable[[], T]) -> Callable[[], T]:
    """What several checks need is loaded for the first, and if that fails each is told why."""

    @cache
    def attempt() -> T | UserError | OSError:
        try:
            return load()
        except (UserError, OSError) as error:
            return error

    def loaded() -> T:
        if isinstance(result := attempt(), UserError | OSError):
            raise result
        return result

    return loaded


def carry_out(checks: Mapping[str, Callable[[], Finding]]) -> dict[str, Finding]:
    """A check raises UserError for what it lacks, which stops no other."""
    findings = {}
    for name in (name for name in QUESTIONS if name in checks):
        try:
            findings[name] = checks[name]()
        except (UserError, OSError) as error:
            findings[name] = Finding("not_checked", f"Not checked, because {' '.join(str(error).split())}")
    return findings


def listed(words: Sequence[str], most: int = 5) -> str:
    """`a, b and c`, cut short if it is long."""
    words = [*words[:most], f"{len(words) - most} more"] if len(words) > most else words
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
