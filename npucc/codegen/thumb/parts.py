"""What every tuned kernel is made of: its records, a driver, a routine, and a function that joins them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from npucc import ir
from npucc.codegen.c_text import constant_array, layer_comment, render, runtime_text
from npucc.codegen.kernel import Kernel, Layer, Source
from npucc.codegen.thumb.assembly import Routine, unique_name
from npucc.codegen.thumb.finish import WIDE_STACK
from npucc.codegen.thumb.sums import Sums

_LAYER_FLASH = 44


@dataclass(frozen=True)
class Parts:
    layer: Layer
    sums: Sums
    routine: Routine
    weight_words: Callable[[], ir.Array]  # (channels, words)
    weight_word_count: int
    driver_name: str
    driver: Callable[[], Sequence[Source]]
    driver_flash: int
    driver_stack: int
    second: Routine | None = None  # for a kernel with two routines, whose weights follow all its constants

    def kernel(
        self, method: str, struct: str, fields: Sequence[int], cycles: Callable[[int], float], scratch: int
    ) -> Kernel:
        """`fields` follow the records' address in the layer's `struct`."""
        finish = self.sums.finish
        constants = self.sums.record_bytes(self.weight_word_count) + 256 * bool(self.layer.table)
        shared = [(self.routine.name, self.routine.source.flash), (self.driver_name, self.driver_flash)]
        routines = [self.routine, *filter(None, [self.second])]
        shared += [(routine.name, routine.source.flash) for routine in routines[1:]]
        if finish.wide_function:
            shared.append((finish.wide_function, sum(source.flash for source in finish.sources())))

        def sources() -> tuple[Source, ...]:
            weights = self.weight_words()
            records = self.sums.records(weights[:, :0] if self.second else weights)
            if self.second:
                records = np.concatenate([records, weights.ravel().astype(np.uint32)])
            name = unique_name("records", records.tolist())
            joined = render(
                "tuned_layer.c.j2",
                comment=layer_comment(self.layer.op),
                symbol=self.layer.symbol,
                struct=struct,
                fields=[name, *fields],
                driver=self.driver_name,
            )
            own = (
                Source("c", constant_array(name, records), records.nbytes),
                Source("c", joined, _LAYER_FLASH),
            )
            return (
                Source("c", runtime_text("packing.c"), 0),
                *finish.sources(),
                *(routine.source for routine in routines),
                *self.driver(),
                *own,
            )

        flash = constants + _LAYER_FLASH + sum(size for _, size in shared)
        stack = self.driver_stack + max(r.stack for r in routines) + WIDE_STACK * bool(finish.wide_function)
        return Kernel(
            self.layer, method, sources, cycles, flash, constants, scratch, stack, shared=tuple(shared)
        )


def table_name(layer: Layer) -> str | None:
    """Of the array that the layer's input goes through."""
    return unique_name("table", _table(layer.table).tolist()) if layer.table else None


def table_sources(layer: Layer) -> list[Source]:
    return (
        [Source("c", constant_array(str(table_name(layer)), _table(layer.table)), 256)] if layer.table else []
    )


def _table(lookup: ir.Lookup) -> ir.Array:
    """Indexed by the input's byte."""
    source = lookup.inputs[0]
    codes = np.arange(256).astype(source.dtype).astype(int).clip(source.low, source.high)
    entries: ir.Array = lookup.table[0, codes - source.low].astype(lookup.output.dtype)
    return entries
