"""Restates a layer that only moves or compares bytes as one on words, each holding four channels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from npucc import ir
from npucc.codegen.kernel import Layer, Layout

LANES = 4


def on_words(layer: Layer) -> Layer | None:
    """The layer with int32 tensors, if every word of its operands is aligned and stays together."""
    op, layouts = layer.op, (*layer.inputs, layer.output)
    tensors = (*op.inputs, op.output)
    if not isinstance(op, ir.MaxPool | ir.Concat | ir.Rearrange) or not all(map(_is_words, tensors, layouts)):
        return None
    if isinstance(op, ir.Rearrange):
        lanes = op.index.reshape(*op.index.shape[:2], -1, LANES)
        index = lanes[..., :1] // LANES
        if not np.array_equal(lanes, np.where(index < 0, -1, index * LANES + np.arange(LANES))):
            return None
        op = replace(op, index=index[..., 0], fill=repeated(op.fill))
    *inputs, output = (
        replace(x, shape=x.shape._replace(channels=x.shape.channels // LANES), dtype="int32") for x in tensors
    )
    *sources, target = (Layout(own.row // LANES, own.column // LANES, 1) for own in layouts)
    return Layer(replace(op, inputs=tuple(inputs), output=output), layer.symbol, tuple(sources), target)


def repeated(code: int) -> int:
    """The int32 that has this byte in every lane."""
    return int.from_bytes(bytes([code % 256]) * LANES, signed=True)


def _is_words(tensor: ir.Tensor, layout: Layout) -> bool:
    rows, columns, channels = tensor.shape
    steps = layout.row * (rows > 1), layout.column * (columns > 1), channels
    is_bytes = tensor.itemsize == layout.channel == 1
    return layout.aligned and is_bytes and not any(step % LANES for step in steps)
