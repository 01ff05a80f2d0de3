"""The form for byte outputs at any scale up to one: two 32-bit multiplies and no clamp after them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from npucc.codegen.requant.exact import Staircase, as_int32, fits_int32
from npucc.ir import Array

SPLIT_FRACTION_BITS = 24

# A span of n bits needs e of about 2n - 24 to be precise and allows 32 - n, so 13 serves the most spans.
_LOW_SHIFTS = (13, 12, 14, 11, 15, 10, 16, 9, 8, 7, 6)


class Split(NamedTuple):
    """The byte `(x * high + (x * low >> e) + addend) >> 24`, modulo 2**32, with one `e` for a layer.

    `x = min(max(a + bias, 0) - span, 0)`. Neither that nor `x * low` overflows, and `>> e` is arithmetic.
    """

    bias: int
    span: int
    high: int
    low: int
    addend: int


def fit_split(stairs: Staircase, e: int) -> Split | None:
    return _Corridor(stairs).fit(e)


def fit_splits(channels: Sequence[Staircase]) -> tuple[int, list[Split | None]]:
    """The `e` that suits the most channels, and each channel's form with it."""
    corridors = [_Corridor(stairs) for stairs in channels]
    best = _LOW_SHIFTS[0], [corridor.fit(_LOW_SHIFTS[0]) for corridor in corridors]
    for e in _LOW_SHIFTS[1:]:
        misfits = (corridor for corridor, form in zip(corridors, best[1], strict=True) if form is None)
        if any(corridor.fit(e) for corridor in misfits):
            best = _if_better(corridors, e, best[1].count(None)) or best
    return best


def _if_better(corridors: Sequence[_Corridor], e: int, misfits: int) -> tuple[int, list[Split | None]] | None:
    forms = []
    for corridor in corridors:
        forms.append(corridor.fit(e))
        misfits -= forms[-1] is None
        if not misfits:
            return None
    return e, forms


class _Corridor:
    """The straight lines that pass through every step of a staircase."""

    def __init__(self, stairs: Staircase) -> None:
        self._stairs = stairs
        self._widest: tuple[float, float] | None = None

    def fit(self, e: int) -> Split | None:
        stairs = self._stairs
        if not stairs.steps:
            return Split(0, 0, 0, 0, as_int32(stairs.ends[0] << SPLIT_FRACTION_BITS))
        accumulators, codes = stairs.corners
        bias, span = -int(accumulators[0]), int(accumulators[-1] - accumulators[0])
        if not fits_int32(bias, span, *(end + bias for end in stairs.ranges[0])):
            return None
        x, floors = accumulators - accumulators[-1], codes << SPLIT_FRACTION_BITS
        largest_low = ((1 << 31) - 1) // span
        for slope in self._slopes(x, floors, e):
            high = (slope + (1 << e >> 1)) >> e
            low = min(max(slope - (high << e), -largest_low), largest_low)
            if not fits_int32(high):
                continue
            addends = floors - (x * high + (x * low >> e))  # the least that each corner allows
            if (addend := int(addends.max())) - int(addends.min()) < 1 << SPLIT_FRACTION_BITS:
                return Split(bias, span, high, low, as_int32(addend))
        return None

    def _slopes(self, x: Array, floors: Array, e: int) -> Iterator[int]:
        """Slopes worth trying, in units of 2**-(24 + e): the true one, then ones across the corridor."""
        yield round(Fraction(self._stairs.slopes[0] << SPLIT_FRACTION_BITS + e, self._stairs.denominator))
        self._widest = self._widest or (-_steepest(x, -floors), _steepest(x, floors))
        least, greatest = self._widest
        if least <= greatest:
            shares = (0.5, 0.2, 0.8, 0.02, 0.98)
            yield from dict.fromkeys(round((least + share * (greatest - least)) * 2**e) for share in shares)


def _steepest(x: Array, floors: Array) -> float:
    """The greatest slope of a line that stays within one code above every corner's floor, if any does."""
    slack = (1 << SPLIT_FRACTION_BITS) - 1
    slope, left, right = np.inf, 0, len(x) - 1
    # Each pair of corners bounds the slope. Move on to the pair that the present bound suits least.
    while left < right and (bound := (floors[right] - floors[left] + slack) / (x[right] - x[left])) < slope:
        slope = float(bound)
        addends = floors - slope * x
        left, right = int(addends.argmax()), int(addends.argmin())
    return slope
