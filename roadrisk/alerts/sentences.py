"""The plain alert, the question for the language model, and the check of its answer."""

import re
from dataclasses import dataclass

from roadrisk.alerts.data.records import Side

NOTHING_FOUND = "Risk of a collision; no road user was identified"
WHERE = {"left": "ahead on the left", "ahead": "straight ahead", "right": "ahead on the right"}
SYNONYMS = {
    "pedestrian": "person",
    "cyclist": "bicyclist",
    "motorcyclist": "motorbiker",
    "bicycle": "bike",
    "motorcycle": "motorbike",
    "truck": "lorry",
}
# All that an alert may say besides the facts. A list of what is forbidden could never be complete.
FREE_WORDS = re.compile(
    "a|an|the|there|there's|is|it|it's|of|on|to|at|in|for|and|your|you|us|our|side|hand|front|ahead|away|about|"
    "approximately|just|only|located|detected|road|warning|caution|alert|attention|danger|careful|be|beware|"
    "watch|look|out|please|driver|brake|straight|directly|"
    "white|black|grey|gray|silver|red|blue|green|yellow|orange|brown|dark"
)
DISTANCE = re.compile(r"(?<![\w.,-])(\d+(?:\.\d+)?) ?(?:m|meters?|metres?)\b")


@dataclass(frozen=True)
class Facts:
    kind: str
    distance_m: float
    side: Side

    @property
    def metres(self) -> str:
        """Tenths only within 10 m."""
        return f"{self.distance_m:.1f}" if self.distance_m < 9.95 else f"{self.distance_m:.0f}"

    @property
    def sentence(self) -> str:
        return f"{self.kind.capitalize()} {self.metres} m {WHERE[self.side]}"

    @property
    def question(self) -> str:
        return f"Warn the driver of this fact, in one sentence: the {self.kind} is {self.metres} m {WHERE[self.side]}."

    def agree_with(self, text: str) -> bool:
        """Whether the text gives this object, distance and side, and claims nothing else but a colour."""
        text = text.lower()
        if [float(number) for number in DISTANCE.findall(text)] != [float(self.metres)]:
            return False
        words = re.findall(r"[\w']+|[^\s.,:;!-]", DISTANCE.sub(" ", text))
        names = [word for word in words if word in (self.kind, SYNONYMS.get(self.kind))]
        rest = {word for word in words if word not in names and not FREE_WORDS.fullmatch(word)}
        if self.side == "ahead":
            return len(names) == 1 and not rest and "side" not in words and bool({"ahead", "front"} & set(words))
        # "Right ahead" and "straight ahead" are not to one side, and "left of the car" puts something else there.
        beside = re.search(rf"\b(on|to) (the|your|our) {self.side}\b(?!.* of (the|a)\b(?! road))", text)
        return len(names) == 1 and rest == {self.side} and bool(beside) and not {"straight", "directly"} & set(words)
