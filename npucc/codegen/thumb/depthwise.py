"""The tuned kernels for a depthwise Conv with a stride of 1 or 2 along the rows.

Tiles are three neighbouring outputs in one column, so their lanes share most of their words. A layer that
is dilated by n is n plain ones, each on every n-th row.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from npucc import ir
from npucc.codegen.c_text import render, runtime_text
from npucc.codegen.kernel import Kernel, Layer, Source
from npucc.codegen.thumb.assembly import unique_name
from npucc.codegen.thumb.gather import Gather
from npucc.codegen.thumb.parts import Parts
from npucc.codegen.thumb.sums import Sums
from npucc.codegen.thumb.tiles import MOST_STEPS, Tiling, Timed, tiled_routine
from npucc.codegen.thumb.weights import Packing, within_capacity

_LANES = 3
_BLOCK_ROWS = (3, 9, 15, 27, 54, 102)
_DRIVER_FLASH, _DRIVER_STACK = 340, 112
_MOST_SCRATCH = 12 * 1024


@dataclass(frozen=True)
class _Driver:
    window: ir.Window
    block: int
    lines: int  # input columns, padding included
    output_columns: int
    column_bytes: int  # of the output
    pad_word: int | None
    tail: bool
    routine: str = ""

    @property
    def line_words(self) -> int:
        """With one in front, where the gather may write the row before the first."""
        taps = self.window.kernel[0]
        return self.block + (taps if self.window.stride[0] == 1 else (taps + 1) // 2)

    @property
    def words(self) -> int:
        return self.lines * self.line_words

    @property
    def scratch(self) -> int:
        return 4 * (self.words + self.block // _LANES * self.output_columns * (1 + _LANES) + 2)

    @property
    def name(self) -> str:
        return unique_name("gather_and_multiply", [self if self.lines > 1 else replace(self, block=0)])

    def sources(self) -> list[Source]:
        text = render("depthwise_driver.c.j2", driver=self, window=self.window)
        return [Source("c", runtime_text("lines.c"), 0), Source("c", text, _DRIVER_FLASH)]


def depthwise_kernels(layer: Layer, op: ir.Conv, sums: Sums, prefix: str) -> Iterator[Kernel]:
    source, window, packing = op.inputs[0], op.window, Packing.of(sums.weights, paired=True)
    if layer.table or not packing or not _is_supported(op):
        return
    (rows, columns, channels), (taps, width), stride = op.output.shape, window.kernel, window.stride[0]
    pairs = (
        np.pad(sums.weights[..., 0], [(0, 0), (0, taps % 2), (0, 0)])
        .transpose(0, 2, 1)
        .reshape(channels, -1, 2)
    )
    if (safe := within_capacity(pairs, sums.capacity)) is None or len(safe[0]) > MOST_STEPS:
        return
    order, weights = safe
    reach = [window.reach(axis, range(op.output.shape[axis])) for axis in (0, 1)]
    is_padded = any(
        span.start < 0 or span.stop > size for span, size in zip(reach, source.shape, strict=False)
    )
    pad_word = (op.pad_value - sums.centre) * 0x10001 & 0xFFFF_FFFF if is_padded else None
    given, out = layer.inputs[0], layer.output
    channel_bytes, real_columns = out.channel * op.output.itemsize, min(reach[1].stop, source.shape.columns)
    fields = (
        channels * channel_bytes,
        out.row * op.output.itemsize,
        given.row * source.itemsize,
        source.shape.rows,
    )

    for block, tail in ((block, tail) for block in _BLOCK_ROWS for tail in (False, True)):
        column_bytes = out.column * op.output.itemsize * (columns > 1)
        driver = _Driver(window, block, len(reach[1]), columns, column_bytes, pad_word, tail)
        if block > _LANES and (driver.scratch > _MOST_SCRATCH or block > 2 * rows + _LANES):
            continue
        gather = Gather(
            stride=stride,
            dtype=source.dtype,
            centre=sums.centre,
            pad_value=op.pad_value if is_padded else sums.centre,
            columns=real_columns,
            column_bytes=given.column * source.itemsize * (real_columns > 1),
            line_bytes=4 * driver.line_words * (real_columns > 1),
            channel_bytes=None
            if given.channel * source.itemsize == channel_bytes
            else given.channel * source.itemsize,
        )
        starts = [
            x * window.dilation[1] * driver.line_words + y // stride
            for x in range(width)
            for y in range(0, taps, 2)
        ]
        steps = tuple(tuple(range(starts[step], starts[step] + _LANES)) for step in order)
        timed = tiled_routine(
            Tiling(prefix, steps, packing, sums.finish, channel_bytes, tail=tail, gather=gather)
        )
        driver = replace(driver, routine=timed.routine.name)
        encode, word_count = partial(packing.encode, weights[:, None]), packing.flash_words(len(steps))
        parts = Parts(
            layer,
            sums,
            timed.routine,
            encode,
            word_count,
            driver.name,
            driver.sources,
            _DRIVER_FLASH,
            _DRIVER_STACK,
        )
        cycles = partial(_cycles, op, driver, gather, timed)
        yield parts.kernel(
            "paired rows, 3 lanes", "npucc_depthwise", (*fields, block), cycles, driver.scratch
        )


def _is_supported(op: ir.Conv) -> bool:
    source, window = op.inputs[0], op.window
    if not op.groups == source.shape.channels == op.output.shape.channels or source.itemsize > 2:
        return False
    tops = np.arange(op.output.shape.rows) * window.stride[0] - window.pad[0]
    rows = tops[:, None] + np.arange(window.kernel[0]) * window.dilation[0]
    has_codes = ((rows >= 0) & (rows < source.shape.rows)).any(axis=1).all()
    has_columns = window.reach(1, range(op.output.shape.columns)).stop > 0
    return (
        bool(has_codes)
        and has_columns
        and (window.stride[0] == 1 or (window.stride[0], window.dilation[0]) == (2, 1))
    )


def _cycles(op: ir.Conv, driver: _Driver, gather: Gather, timed: Timed, count: int) -> float:
    window, channels, columns = op.window, op.output.shape.channels, driver.output_columns
    phases = min(window.dilation[0], count)
    full, rest = divmod(-(-count // phases), driver.block)
    blocks, tails = full + (rest > 0), int(driver.tail and rest % _LANES == 1)
    tiles = full * driver.block // _LANES + -(-rest // _LANES) - tails
    rows = (full * driver.block + rest - blocks) * window.stride[0] + blocks * window.kernel[0]
    gathering = channels * gather.columns * min(rows, op.inputs[0].shape.rows * blocks) * gather.row_cycles()
    driving = (
        blocks * (150 + 8 * driver.words * (driver.pad_word is not None)) + 75 * (tiles + tails) * columns
    )
    return 60 + phases * (
        driving + gathering + timed.cycles(channels, blocks, tiles * columns, tails * columns)
    )
