"""The tuned kernels for windows that slide by one step: three products from each multiply.

Take two neighbouring outputs, a and b, three taps w0 to w2, and the codes x0 to x3 under them. Then

    (x1 + (x0 << 16)) * (w0 + (w1 << 16))   has   x1 * w0 for b below,   x0 * w0 + x1 * w1 for a above;
    (x2 + (x3 << 16)) * (w2 + (w1 << 16))   has   x2 * w2 for a below,   x2 * w1 + x3 * w2 for b above.

So two multiplies give all six products. The two kinds of word take turns in passes, each over a slice of
the input channels, and the sums of a block of outputs wait in scratch between passes. The price is flash:
w1 is stored twice.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from npucc import ir
from npucc.codegen.c_text import c_type, render, runtime_text
from npucc.codegen.kernel import Kernel, Layer, Source
from npucc.codegen.thumb.assembly import unique_name
from npucc.codegen.thumb.conv import patches_of
from npucc.codegen.thumb.packer import centred, code_expression, pair_statements
from npucc.codegen.thumb.parts import Parts, table_sources
from npucc.codegen.thumb.patches import Patches
from npucc.codegen.thumb.sums import Sums
from npucc.codegen.thumb.tiles import MOST_STEPS, Tiling, Timed
from npucc.codegen.thumb.triple_routines import LANES, adding_routine, finishing_routine
from npucc.codegen.thumb.weights import Packing

_TILES_IN_A_BLOCK = (1, 2, 3, 4, 5, 6, 8, 11, 17)
_DRIVER_FLASH, _DRIVER_STACK = 620, 152
_FEWEST_STEPS = 12


@dataclass(frozen=True)
class _Driver:
    patches: Patches  # of one slice of the channels
    axis: int  # along which outputs pair up
    taps: tuple[tuple[int, int], ...]  # the first of each three
    channels: int  # of the input
    output: ir.Shape
    adding: str
    finishing: str
    constant_words: int
    pass_words: int  # of weights

    @property
    def steps(self) -> int:
        return len(self.taps) * self.patches.channels

    @property
    def slices(self) -> int:
        return -(-self.channels // self.patches.channels)

    @property
    def name(self) -> str:
        return unique_name("pack_and_add", [self])

    def scratch(self, tiles: int) -> int:
        """Sums, words and two entries for each tile, six zeros to start sums from, and the list's end."""
        return 4 * (
            tiles * (LANES * (2 * self.output.channels + self.steps) + 2 * (1 + LANES)) + 2 * LANES + 1
        )

    def sources(self, layer: Layer) -> list[Source]:
        patches = self.patches
        lower, upper = (f"({p} ? {code_expression(patches, f'{p}[at]')} : {patches.pad_value})" for p in "ab")
        text = render(
            "triples_driver.c.j2",
            driver=self,
            patches=patches,
            type=c_type(patches.dtype),
            statements=pair_statements(patches, LANES),
            padded_word=centred(patches, lower, upper),
        )
        return [
            *table_sources(layer),
            Source("c", runtime_text("pass.c"), 0),
            Source("c", text, _DRIVER_FLASH),
        ]


def triple_kernels(layer: Layer, op: ir.Conv, sums: Sums, prefix: str) -> Iterator[Kernel]:
    window, shape = op.window, op.output.shape
    for axis in (1, 0):
        saves = 2 * -(-window.kernel[axis] // 3) < window.kernel[axis]
        if op.groups == window.stride[axis] == window.dilation[axis] == 1 and saves and shape[axis] > 1:
            yield from _along(axis, layer, op, sums, prefix)
            return


def _along(axis: int, layer: Layer, op: ir.Conv, sums: Sums, prefix: str) -> Iterator[Kernel]:
    source, (outputs, *_, channels) = (layer.table or op).inputs[0], sums.weights.shape
    weights = np.moveaxis(sums.weights, 1 + axis, 2)
    weights = np.pad(weights, [(0, 0), (0, 0), (0, -weights.shape[2] % 3), (0, 0)])
    across, along = weights.shape[1:3]
    taps = tuple(
        (other, tap) if axis else (tap, other) for other in range(across) for tap in range(0, along, 3)
    )
    first, middle, last = weights.reshape(outputs, len(taps), 3, channels).transpose(2, 0, 1, 3)
    pairs = np.stack([np.stack([middle, outer], axis=-1) for outer in (first, last)])
    packing = Packing.of(sums.weights, paired=True)
    if not packing or np.abs(pairs).sum(axis=-1).max() > sums.capacity or len(taps) > MOST_STEPS:
        return
    slices = -(-channels // (MOST_STEPS // len(taps)))
    width = -(-channels // slices)
    if channels % 4 == 0 and width % 4 and width > 4:  # whole words pack faster
        width = next(w for w in range(width // 4 * 4, 0, -4) if w == 4 or -channels % w <= channels // 16)
    if len(taps) * width < _FEWEST_STEPS:
        return

    whole = patches_of(layer, op, sums, "channels")
    patches = replace(
        whole, channels=width, rows=source.shape.rows, columns=source.shape.columns, pad_value=op.pad_value
    )
    if channels % 4:
        patches = replace(patches, layout=replace(patches.layout, aligned=False))
    steps, size = len(taps) * width, op.output.itemsize
    adding = adding_routine(prefix, packing, steps)
    finishing = finishing_routine(Tiling(prefix, (), packing, sums.finish, layer.output.channel * size))
    names = adding.routine.name, finishing.routine.name
    pass_words = outputs * packing.flash_words(steps)
    driver = _Driver(
        patches, axis, taps, channels, op.output.shape, *names, sums.record_bytes(0) // 4, pass_words
    )

    def encode() -> ir.Array:
        passes = []
        for done in range(0, channels, width):
            start = min(done, channels - width)  # the last slice moves up, and skips what is done
            own = pairs[:, :, :, start : start + width] * (np.arange(start, start + width) >= done)[:, None]
            passes += [packing.encode(kind.reshape(outputs, 1, steps, 2)) for kind in own]
        return np.stack(passes).reshape(outputs, -1)

    word_count, sources = 2 * driver.slices * packing.flash_words(steps), partial(driver.sources, layer)
    parts = Parts(
        layer,
        sums,
        adding.routine,
        encode,
        word_count,
        driver.name,
        sources,
        _DRIVER_FLASH,
        _DRIVER_STACK,
        finishing.routine,
    )
    fields = outputs * layer.output.channel * size, layer.output.row * size, layer.output.column * size
    for before, tiles in zip((0, *_TILES_IN_A_BLOCK), _TILES_IN_A_BLOCK, strict=False):
        if before * LANES < _pairs(driver, op.output.shape.rows):
            cycles = partial(_cycles, driver, adding, finishing, tiles)
            yield parts.kernel(
                "three products a multiply", "npucc_layer", (*fields, tiles), cycles, driver.scratch(tiles)
            )


def _pairs(driver: _Driver, rows: int) -> int:
    columns = driver.output.columns
    return rows * -(-columns // 2) if driver.axis else -(-rows // 2) * columns


def _cycles(driver: _Driver, adding: Timed, finishing: Timed, block: int, rows: int) -> float:
    patches, passes, channels = driver.patches, 2 * driver.slices, driver.output.channels
    pairs = _pairs(driver, rows)
    tiles = -(-pairs // LANES)
    blocks = -(-tiles // block)
    word = (8 if patches.by_words else 11 + 10 * bool(patches.table)) + 20 / driver.output[driver.axis]
    packing = 90 * blocks + pairs * (30 + len(driver.taps) * (50 + patches.channels * word))
    each_pass = packing + adding.cycles(channels, blocks, tiles)
    return 80 + 50 * pairs + passes * each_pass + finishing.cycles(channels, blocks, 2 * tiles)
