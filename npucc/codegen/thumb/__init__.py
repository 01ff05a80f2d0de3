"""Tuned Cortex-M0+ kernels for Conv: C that packs activations, and Thumb-1 that multiplies them."""

from __future__ import annotations

from npucc import ir
from npucc.codegen.kernel import Kernel, Layer
from npucc.codegen.thumb.conv import conv_kernels
from npucc.codegen.thumb.depthwise import depthwise_kernels
from npucc.codegen.thumb.sums import sums_of
from npucc.codegen.thumb.triples import triple_kernels

__all__ = ["tuned_kernels"]


def tuned_kernels(layer: Layer, prefix: str, *, unpack_narrow_weights: bool) -> list[Kernel]:
    """Every variant worth weighing. Weights of 4 or 2 bits become code only with `unpack_narrow_weights`."""
    op = layer.op
    assert isinstance(op, ir.Conv)
    source, result = (layer.table or op).inputs[0], op.output
    distances = (
        source.shape.rows,
        layer.inputs[0].row * source.itemsize,
        max(layer.output.row, layer.output.column, layer.output.channel * result.shape.channels)
        * result.itemsize,
    )
    if max(distances) >= 1 << 16:  # the drivers' fields have 16 bits
        return []
    sums = sums_of(op, prefix)
    as_code = unpack_narrow_weights or int(op.weights.max()) - int(op.weights.min()) >= 16
    return [
        *depthwise_kernels(layer, op, sums, prefix),
        *triple_kernels(layer, op, sums, prefix),
        *conv_kernels(layer, op, sums, prefix, as_code=as_code),
    ]
