"""A bag's small network. It is smooth where trees are stepped, so the two err differently."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from roadrisk.datamodules.tabular.preprocessing import Column
from roadrisk.lightning_modules.ensemble.steps import base_odds, log_probabilities
from roadrisk.lightning_modules.severity.one_hot import OneHot
from roadrisk.lightning_modules.severity.training_rows import Labelled

RAMPS = 8
RATE, DROPOUT, AVERAGING = 0.01, 0.2, 0.01
# The pull of each input's weights towards zero is this times the root of inputs per row, counting at least FEWEST rows.
SPARSITY, FEWEST = 0.9, 10_000
# A round is up to STEPS batches of SMALLEST to LARGEST rows, and then a look at the held-out loss.
STEPS, SMALLEST, LARGEST = 25, 32, 256
MOST_ROUNDS, PATIENCE, MOST_WATCHED = 200, 6, 10_000


class Encoding(nn.Module):
    """A number as ramps over equal parts of [0, 1], and whether it is missing. A category one-hot, and its place."""

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.one_hot = OneHot(columns)
        self.gaps = [i for i in self.one_hot.numbers if columns[i].keeps_missing]
        counts = {i: min(RAMPS, len(columns[i].scaled) - 1) for i in self.one_hot.numbers}
        ramps = [(i, count, ramp) for i, count in counts.items() for ramp in range(count)]
        self.register_buffer("ramps", torch.tensor(ramps, dtype=torch.long).view(-1, 3), persistent=False)
        self.width = self.one_hot.width + len(self.one_hot.categories) + len(self.gaps) + len(ramps)

    def forward(self, x: Tensor) -> Tensor:
        filled, (variable, count, ramp) = x.nan_to_num(0.5), self.get_buffer("ramps").T
        ramps = (filled[:, variable] * count - ramp).clamp(0, 1)
        return torch.cat(
            [self.one_hot(filled), 2 * filled[:, self.one_hot.categories], x[:, self.gaps].isnan(), ramps], 1
        )


class StepPerceptron(nn.Module):
    """Rows (N, V) to log probabilities, through one hidden layer that all steps share."""

    centre: Tensor

    def __init__(self, columns: Sequence[Column], classes: int, width: int) -> None:
        super().__init__()
        self.encoding = Encoding(columns)
        self.register_buffer("centre", torch.zeros(self.encoding.width))
        self.hidden, self.steps = nn.Linear(self.encoding.width, width), nn.Linear(width, classes - 1)

    def _features(self, x: Tensor) -> Tensor:
        return self.encoding(x) - self.centre

    def _head(self, features: Tensor, kept: Tensor | float = 1.0) -> Tensor:
        return log_probabilities(self.steps(self.hidden(features).relu() * kept))

    def forward(self, x: Tensor) -> Tensor:
        return self._head(self._features(x))

    def fit(self, train: Labelled, held: Labelled, seed: int) -> None:
        """Keep the running mean of the weights, as it was when the held-out loss was lowest."""
        # Bags are fitted side by side, so each has its own random numbers.
        generator, x, label = torch.Generator().manual_seed(seed), torch.from_numpy(train.x), torch.tensor(train.label)

        def draw(rows: int, most: int) -> Tensor:
            return torch.randperm(rows, generator=generator)[:most]

        self.centre.copy_(self.encoding(x[draw(len(x), MOST_WATCHED)]).mean(dim=0))
        self.steps.bias.data.copy_(torch.from_numpy(base_odds(train.label, self.steps.out_features + 1)))
        watched = held[draw(len(held.x), MOST_WATCHED).numpy()]
        watched_x, watched_label = self._features(torch.from_numpy(watched.x)), torch.tensor(watched.label)
        learner, mean = copy.deepcopy(self), copy.deepcopy(self).requires_grad_(False)
        pairs = list(zip(mean.parameters(), learner.parameters(), strict=True))
        optimizer = torch.optim.Adam(learner.parameters(), RATE, fused=True)
        pull = RATE * SPARSITY * math.sqrt(self.encoding.width / max(len(x), FEWEST))
        lowest, best_round, step = math.inf, 0, 0
        for round_ in range(MOST_ROUNDS):
            rows = draw(len(x), STEPS * LARGEST)
            kept = (torch.rand(len(rows), self.hidden.out_features, generator=generator) > DROPOUT) / (1 - DROPOUT)
            batches = max(1, min(STEPS, len(rows) // SMALLEST))
            parts = (part.tensor_split(batches) for part in (self._features(x[rows]), kept, label[rows]))
            for features, some_kept, wanted in zip(*parts, strict=True):
                optimizer.zero_grad()
                F.nll_loss(learner._head(features, some_kept), wanted).backward()
                optimizer.step()
                step += 1
                with torch.no_grad():
                    # A group lasso's proximal step: an input that does not help drops out whole.
                    weight = learner.hidden.weight
                    weight.mul_((1 - pull / weight.square().mean(dim=0).sqrt()).clamp(min=0))
                    for average, latest in pairs:
                        average.lerp_(latest, max(AVERAGING, 4 / (step + 4)))
            if (loss := F.nll_loss(mean._head(watched_x), watched_label).item()) < lowest:
                lowest, best_round = loss, round_
                self.load_state_dict(mean.state_dict())
            elif round_ - best_round >= PATIENCE:
                break
