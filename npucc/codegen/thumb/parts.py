"""What every tuned kernel is made of: its records, a driver, a routine, and a function that joins them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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

    def kernel(
        self, method: str, struct: str, fields: Sequence[int], cycles: Callable[[int], float], scratch: int
    ) -> Kernel:
        """`fields` follow the records' address in the layer's `struct`."""
        finish = self.sums.finish
        constants = self.sums.record_bytes(self.weight_word_count) + 256 * bool(self.layer.table)
        shared = [(self.routine.name, self.routine.source.flash), (self.driver_name, self.driver_flash)]
        if finish.wide_function:
            shared.append((finish.wide_function, sum(source.flash for source in finish.sources())))

        def sources() -> tuple[Source, ...]:
            records = self.sums.records(self.weight_words())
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
                self.routine.source,
                *self.driver(),
                *own,
            )

        flash = constants + _LAYER_FLASH + sum(size for _, size in shared)
        stack = self.driver_stack + self.routine.stack + WIDE_STACK * bool(finish.wide_function)
        return Kernel(
            self.layer, method, sources, cycles, flash, constants, scratch, stack, shared=tuple(shared)
        )
