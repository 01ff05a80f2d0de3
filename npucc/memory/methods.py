"""Picks each stage's method, trading cycles against flash."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from npucc.memory.network import Method, Network

CALL_CYCLES = 24  # of setting up a call's arguments
CALL_FLASH = 20
HIGHEST_PRICE = 1e9  # in cycles a byte: nothing but flash counts


class Offer(NamedTuple):
    """A method's cost for a whole stage. `flash` has only this stage's share of shared routines."""

    method: Method
    cycles: float
    flash: float

    def cost(self, flash_price: float) -> float:
        return self.cycles + flash_price * self.flash


class Market:
    """The offers for each stage and band, worked out once."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._users = Counter(
            name
            for stage in network.stages
            for name in {name for method in stage.methods for name, _ in method.shared}
        )
        self._offers: dict[tuple[int, int], list[Offer]] = {}

    def offers(self, index: int, band: int) -> list[Offer]:
        """Fastest first, without those that another beats in cycles, flash and scratch at once."""
        if (index, band) not in self._offers:
            stage = self._network.stages[index]
            calls = Counter(map(len, stage.parts or ())) or +Counter({band: stage.rows // band})
            if not stage.parts and stage.rows % band:
                calls[stage.rows % band] += 1
            kept: list[Offer] = []
            for offer in sorted(
                (self._offer(method, calls) for method in stage.methods), key=lambda o: o[1:]
            ):
                if not any(o.flash <= offer.flash and o.method.scratch <= offer.method.scratch for o in kept):
                    kept.append(offer)
            self._offers[index, band] = kept
        return self._offers[index, band]

    def _offer(self, method: Method, calls: Counter[int]) -> Offer:
        cycles = sum((method.cycles(rows) + CALL_CYCLES) * count for rows, count in calls.items())
        others_pay = sum(size - size / self._users[name] for name, size in method.shared)
        return Offer(method, cycles, method.flash - others_pay + CALL_FLASH * min(calls.total(), 4))


def total_flash(offers: Sequence[Offer]) -> int:
    """With each shared routine counted once."""
    methods = [offer.method for offer in offers]
    own = sum(method.flash - sum(size for _, size in method.shared) + CALL_FLASH for method in methods)
    return own + sum(dict(routine for method in methods for routine in method.shared).values())


def cheapest(choices: Sequence[Sequence[Offer]], flash_price: float) -> list[Offer]:
    return [min(offers, key=lambda offer: offer.cost(flash_price)) for offers in choices]


def fastest_within(
    choices: Sequence[Sequence[Offer]], flash: float, prices: tuple[float, float]
) -> list[Offer]:
    """The choice at the lowest price in that range that fits the flash, or else at the highest."""
    low, high = prices
    if total_flash(picks := cheapest(choices, low)) <= flash:
        return picks
    lavish = picks
    if total_flash(picks := cheapest(choices, high)) > flash:
        return picks
    while high > 1.1 * low:
        middle = math.sqrt(low * high)
        if total_flash(attempt := cheapest(choices, middle)) <= flash:
            high, picks = middle, attempt
        else:
            low = middle
    # One large layer can stop the price from falling while flash is left for smaller ones.
    upgrades = [index for index, offer in enumerate(lavish) if offer is not picks[index]]
    for index in sorted(upgrades, key=lambda index: lavish[index].cycles - picks[index].cycles):
        if total_flash(attempt := [*picks[:index], lavish[index], *picks[index + 1 :]]) <= flash:
            picks = attempt
    return picks
