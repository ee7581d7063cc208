"""What is fitted on a severity model's validation logits: its probabilities, and its rule for a class."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from roadrisk.core.arrays import Floats

SCALE_RANGE = (0.01, 10)
RULE_STEPS = np.exp(np.linspace(-2, 4, 49))


def fit_calibration(logits: Floats, label: np.ndarray) -> tuple[float, list[float]]:
    """The scale and the offsets with the lowest log loss. Free offsets make mean probabilities the real shares."""
    hot = np.eye(logits.shape[1])[label]

    def loss(parameters: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(logits * parameters[0] + parameters[1:], axis=1)
        error = (np.exp(log_p) - hot) / len(label)
        return -(log_p * hot).sum() / len(label), np.append((error * logits).sum(), error.sum(axis=0))

    start, bounds = np.append(1, np.zeros(logits.shape[1])), [SCALE_RANGE, *[(None, None)] * logits.shape[1]]
    best = minimize(loss, start, jac=True, bounds=bounds).x
    return float(best[0]), best[1:].tolist()


def apply_rule(probabilities: Floats, rule: Sequence[float] | Floats) -> np.ndarray:
    """The index of the class that the rule says for each row of (rows, classes)."""
    return (probabilities * np.asarray(rule)).argmax(axis=1)


def fit_rule(probabilities: Floats, label: np.ndarray) -> list[float]:
    """Weights on the classes that maximise macro F1, one class at a time. Plain argmax never says a rare one."""
    classes = probabilities.shape[1]

    def macro_f1(rule: Floats) -> float:
        predicted = apply_rule(probabilities, rule)
        both = np.bincount(label, minlength=classes) + np.bincount(predicted, minlength=classes)
        return float(np.mean(2 * np.bincount(label[predicted == label], minlength=classes) / np.maximum(both, 1)))

    rule = np.ones(classes)
    for index in [*range(1, classes)] * 3:
        trials = [rule, *(np.where(np.arange(classes) == index, step, rule) for step in RULE_STEPS)]
        rule = max(trials, key=macro_f1)
    return rule.tolist()
