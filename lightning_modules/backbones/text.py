"""Sentences through a pretrained BERT, once each."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from roadrisk.core.errors import UserError, option
from roadrisk.lightning_modules.backbones.pretrained import fetching, only_from_disk

FLAG = option("text_model")


def _load(name: str) -> tuple[Any, Any]:
    import transformers  # Seconds to import, and scoring without text never needs it.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with fetching(FLAG, name):
        settings = {"trust_remote_code": False, "local_files_only": only_from_disk(name)}
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **settings)
        model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **settings)
    model.pooler = None  # Only token states are used, so it would never get a gradient.
    return tokenizer, model


_load_frozen = cache(_load)


class SentenceEncoder(nn.Module):
    """Token states (S, tokens, width) of sentences, and learned states in place of an empty one.

    A frozen BERT is not a submodule: it stays out of checkpoints, is loaded when the first
    sentence arrives, and sees each sentence once.
    """

    def __init__(self, name: str, width: int, tokens: int, finetune: bool) -> None:
        super().__init__()
        self.name = name
        self.no_text = nn.Parameter(torch.randn(1, tokens, width) * 0.5)
        self.bert: Any = None
        if finetune:
            self.tokenizer, self.bert = _load(name)
            self.bert.train()
        self._known: dict[str, Tensor] = {}

    def check(self) -> None:
        self(["A wrong model name should fail now, and not in the first step."])

    def forward(self, sentences: Sequence[str]) -> Tensor:
        distinct = sorted(set(sentences) - {""})
        if self.bert is None:
            states = [self._frozen(sentence) for sentence in distinct]
        else:  # DDP needs BERT in every step's graph, also when all text was dropped.
            states = [self._states(self.tokenizer, self.bert, distinct or [""])]
        row = {sentence: i for i, sentence in enumerate(["", *distinct])}
        rows = torch.cat([self.no_text, *states])
        return torch.stack([rows[row[sentence]] for sentence in sentences])

    def _frozen(self, sentence: str) -> Tensor:
        device = self.no_text.device
        if sentence not in self._known:
            with torch.random.fork_rng([]), torch.inference_mode(False):  # Loading draws numbers, the first time.
                tokenizer, bert = _load_frozen(self.name)
            with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
                self._known[sentence] = self._states(tokenizer, bert.to(device), [sentence])
        return self._known[sentence].to(device)

    def _states(self, tokenizer: Any, bert: Any, sentences: list[str]) -> Tensor:
        _, tokens, width = self.no_text.shape
        if (actual := bert.config.hidden_size) != width:
            raise UserError(f"{FLAG} {self.name} has width {actual}. Add {option('text_width')} {actual}.")
        ids = tokenizer(sentences, padding="max_length", truncation=True, max_length=tokens, return_tensors="pt")
        return bert(**ids.to(self.no_text.device)).last_hidden_state
