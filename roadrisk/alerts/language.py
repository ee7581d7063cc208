"""An alert's words: the plain sentence, a frozen vision-language model's own, and the check of those by the facts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from roadrisk.alerts.data.records import Side
from roadrisk.alerts.pretrained import fast_dtype, load
from roadrisk.core.errors import UserError
from roadrisk.lightning_modules.backbones.pretrained import fetching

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

MOST_TOKENS = 24
LONGEST_SIDE_PX = 1024
QUESTION, ANSWER = "@question@", "@answer@"
IGNORED = -100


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


class LanguageModel:
    """A prompt is a frame's part, from `see`, and then the question. Training reuses the first."""

    def __init__(self, flag: str, name: str, device: torch.device, dtype: torch.dtype | None = None) -> None:
        auto = transformers.AutoModelForImageTextToText
        self.processor, self.model = load(auto, flag, name, device, dtype or fast_dtype(device))
        self.tokenizer = self.processor.tokenizer
        if not hasattr(self.model, "get_image_features") or self.model.config.is_encoder_decoder:
            raise UserError(f"{flag} {name}: not a chat model that takes pictures, such as SmolVLM or LLaVA.")
        if hasattr(pictures := self.processor.image_processor, "do_image_splitting"):
            pictures.do_image_splitting = False  # One tile in place of up to 17.
            if isinstance(tile := getattr(pictures, "max_image_size", None), dict):
                pictures.size = type(pictures.size)(**tile)
        asked = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}
        answered = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
        with fetching(flag, name):
            prompt = self.processor.apply_chat_template([asked], add_generation_prompt=True)
            dialogue = self.processor.apply_chat_template([asked, answered])
            self.before, self.after = prompt.split(QUESTION)
        self.answer_form = dialogue.removeprefix(prompt).rstrip()
        ends = self.model.generation_config.eos_token_id
        self.ends = [*(ends if isinstance(ends, list) else [ends]), *self._ids(self.answer_form).tolist()[-1:]]

    def _ids(self, text: str) -> Tensor:
        return torch.tensor(self.tokenizer.encode(text, add_special_tokens=False), device=self.model.device)

    @torch.no_grad()
    def see(self, frame: np.ndarray) -> Tensor:
        """The prompt's embeddings up to the question (tokens, width), with the frame's features among them."""
        picture = Image.fromarray(frame)
        picture.thumbnail((LONGEST_SIDE_PX, LONGEST_SIDE_PX))
        inputs = self.processor(text=[self.before], images=[[picture]], return_tensors="pt")
        inputs = inputs.to(self.model.device, self.model.dtype)
        ids = inputs["input_ids"][0]
        visual = {k: v for k, v in inputs.items() if k != "attention_mask" and not k.endswith("_ids")}
        features = self.model.get_image_features(**visual, return_dict=True).pooler_output
        embeddings = self.model.get_input_embeddings()(ids)
        embeddings[ids == self.model.config.image_token_id] = torch.cat(list(features)).to(embeddings.dtype)
        return embeddings

    def _batch(self, seen: Sequence[Tensor], texts: Sequence[Tensor]) -> dict[str, Tensor]:
        embed = self.model.get_input_embeddings()
        rows = [torch.cat([frame.to(ids.device), embed(ids)]) for frame, ids in zip(seen, texts, strict=True)]
        present = [row.new_ones(len(row), dtype=torch.long) for row in rows]
        return {
            "inputs_embeds": pad_sequence(rows, batch_first=True, padding_side="left"),
            "attention_mask": pad_sequence(present, batch_first=True, padding_side="left"),
        }

    def loss(self, seen: Sequence[Tensor], facts: Sequence[Facts]) -> Tensor:
        """The cross-entropy per token of each plain sentence, as the answer to its question."""
        answers = [self._ids(self.answer_form.replace(ANSWER, one.sentence)) for one in facts]
        texts = [torch.cat([self._ids(f.question + self.after), a[:-1]]) for f, a in zip(facts, answers, strict=True)]
        targets = pad_sequence(answers, batch_first=True, padding_value=IGNORED, padding_side="left")
        logits = self.model(**self._batch(seen, texts), logits_to_keep=targets.shape[1], use_cache=False).logits
        losses = nn.functional.cross_entropy(logits.float().transpose(1, 2), targets, reduction="none")
        return losses.sum(dim=1) / (targets != IGNORED).sum(dim=1)

    @torch.no_grad()
    def say(self, seen: Sequence[Tensor], facts: Sequence[Facts]) -> list[str]:
        """The likeliest answers. One that runs past the limit ends in an ellipsis, which no check accepts."""
        ends = [token for token in self.ends if token is not None]
        answers = self.model.generate(
            **self._batch(seen, [self._ids(one.question + self.after) for one in facts]),
            max_new_tokens=MOST_TOKENS,
            do_sample=False,
            eos_token_id=ends,
            pad_token_id=ends[0],
        ).tolist()
        texts = self.tokenizer.batch_decode(answers, skip_special_tokens=True)
        return [" ".join(text.split()) + "…" * (ids[-1] not in ends) for text, ids in zip(texts, answers, strict=True)]
