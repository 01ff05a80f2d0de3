"""How well margins, which are positive for a cough, match the labels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from npucc.ir import Array
from npucc.text import Table

_MISS_COST = 3  # in false alarms
_FURTHEST_THRESHOLD = 1.5


@dataclass(frozen=True, eq=False)
class Scores:
    """Margins of the clips of each label. There is at least one of each."""

    cough: Array
    other: Array

    @classmethod
    def by_label(cls, margins: Array, is_cough: Array) -> Scores:
        return cls(margins[is_cough], margins[~is_cough])

    @property
    def confusion(self) -> list[list[int]]:
        """A row for each true label and a column for each verdict, cough first."""
        return [[int(np.sum(row > 0)), int(np.sum(row <= 0))] for row in (self.cough, self.other)]

    @property
    def recall(self) -> float:
        return float(np.mean(self.cough > 0))

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / np.sum(self.confusion))

    @property
    def auc(self) -> float:
        """The chance that a cough outscores another clip. A tie counts half."""
        others = np.sort(self.other)
        beaten = np.searchsorted(others, self.cough, "left") + np.searchsorted(others, self.cough, "right")
        return float(beaten.mean() / 2 / len(others))

    def best_threshold(self) -> float:
        """The margin, in logits, at which misses and false alarms cost least.

        Each clip counts as spread about its margin, or a few dozen would give a chance minimum.
        """
        thresholds = np.linspace(-_FURTHEST_THRESHOLD, _FURTHEST_THRESHOLD, 61)[:, None]
        missed = np.tanh(thresholds - self.cough).mean(axis=1)
        false = np.tanh(self.other - thresholds).mean(axis=1)
        return float(thresholds[np.argmin(_MISS_COST * missed + false), 0])

    def __str__(self) -> str:
        rows = [
            [label, *map(str, row)] for label, row in zip(("cough", "other"), self.confusion, strict=True)
        ]
        table = Table("", ["is", "called cough", "called other"], "<>>", rows)
        return f"{table}\nrecall {self.recall:.1%}, accuracy {self.accuracy:.1%}, AUC {self.auc:.3f}"
