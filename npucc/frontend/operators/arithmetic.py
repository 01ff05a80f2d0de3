"""Elementwise arithmetic. With a constant it only changes what the codes mean, which is how BatchNorm folds."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from npucc import ir
from npucc.frontend import layout, limits
from npucc.frontend.builder import Builder, positions
from npucc.frontend.meanings import UNBOUNDED, Line, Table, are_whole, condense, fractions
from npucc.frontend.node import Node
from npucc.frontend.operators import float_stage
from npucc.frontend.rounding import clamp_codes, settle, tabulate, value_range
from npucc.frontend.unsupported import Unsupported, malformed, unquantised
from npucc.frontend.values import Activation, Constant, FloatInput, Joined, Value, View, integer_range
from npucc.ir import Array

_ROOT_BITS = 80
_Result = TypeVar("_Result", bound=Constant | View)


def per_channel(builder: Builder, view: Activation, operand: Array) -> tuple[Activation, Array]:
    """The view, stored so that the operand varies only with the channel, and the operand for each channel."""
    shape = limits.checked_shape(np.broadcast_shapes(view.shape, operand.shape))
    if shape != view.shape:
        view = replace(view, index=np.broadcast_to(view.index, shape))
    if operand.size == 1:
        return view, operand.ravel()
    picks = np.broadcast_to(positions(operand.shape), shape)
    channel = view.index % view.tensor.shape.channels
    chosen = layout.by_channel(channel, picks, view.tensor.shape.channels)
    if chosen is None:
        varying = condense(picks + (channel if view.meaning.lines > 1 else 0) * np.int64(operand.size))
        order, _ = layout.with_channels(view, [axis for axis, size in enumerate(varying.shape) if size > 1])
        view, chosen = layout.store(builder, view, order), picks.ravel()[order[0, 0]]
    builder.spend(len(chosen) * limits.FRACTION_COST // 4)
    return view, operand.ravel()[chosen]


def exact(builder: Builder, constant: Constant) -> Array:
    builder.spend(condense(constant.array).size * limits.FRACTION_COST // 4)
    return constant.exact()


def times(builder: Builder, view: Activation, gain: Array) -> Activation:
    view, gain = _ready_for(builder, view, gain)
    return _checked(replace(view, meaning=view.meaning.times(gain)))


def plus(builder: Builder, view: Activation, shift: Array) -> Activation:
    view, shift = _ready_for(builder, view, shift)
    return _checked(replace(view, meaning=view.meaning.plus(shift)))


def _ready_for(builder: Builder, view: Activation, operand: Array) -> tuple[Activation, Array]:
    view, operand = per_channel(builder, view, operand)
    if isinstance(view.meaning, Table):
        tabulate(builder, view, len(operand))
    builder.spend(view.meaning.lines * limits.FRACTION_COST // 4)
    return view, operand


def _checked(view: Activation) -> Activation:
    numbers = (number for part in view.meaning.parts for number in part.flat)
    if any((abs(n.numerator) | n.denominator).bit_length() > limits.FRACTION_BITS for n in numbers):
        raise Unsupported(
            f"the exact product of the constants since the last quantiser is over {limits.FRACTION_BITS} bits",
            "merge the constant Mul and Div nodes before exporting",
        )
    return view


def add(node: Node) -> Value:
    values = [node.value(position) for position in range(len(node.inputs))]
    return no_wrapping(reduce(lambda a, b: _add(node, a, b), values))


def subtract(node: Node) -> Value:
    return no_wrapping(_add(node, node.value(0), _negated(node, node.value(1))))


def negate(node: Node) -> Value:
    return no_wrapping(_negated(node, node.value()))


def _negated(node: Node, value: Constant | View) -> Constant | View:
    if isinstance(value, Constant):
        array = value.array.astype(np.int64) if integer_range(value.dtype) else value.array
        return Constant(-array, value.quantised and (-value.quantised[0], value.quantised[1]))
    return _multiply(node, value, Constant(np.array(-1, np.float32)))


def _add(node: Node, a: Constant | View, b: Constant | View) -> Constant | View:
    if isinstance(a, Constant):
        a, b = b, a
    if isinstance(b, Constant) and isinstance(a, FloatInput):
        return float_stage.step(a, "+", b.array)
    pair = node.on(a, b)
    if isinstance(b, Constant) and not _is_a_tensor_of_codes(b):
        return plus(node.builder, pair.activation(0), exact(node.builder, b))
    return _add_tensors(node, pair.activation(0), pair.activation(1))


def multiply(node: Node) -> Value:
    return no_wrapping(_multiply(node, node.value(0), node.value(1)))


def _multiply(node: Node, a: Constant | View, b: Constant | View) -> Constant | View:
    if isinstance(a, Constant):
        a, b = b, a
    if isinstance(b, Constant) and isinstance(a, FloatInput):
        return float_stage.step(a, "*", b.array)
    pair = node.on(a, b)
    if isinstance(b, Constant):
        return times(node.builder, pair.activation(0), exact(node.builder, b))
    return _multiply_tensors(node, pair.activation(0), pair.activation(1))


def _is_a_tensor_of_codes(constant: Constant) -> bool:
    """Bytes that vary along several axes take less flash as a tensor than as one offset each."""
    if constant.quantised is None:
        return False
    codes, scale = map(condense, constant.quantised)
    return scale.size == 1 and codes.squeeze().ndim > 1 and bool(np.ptp(codes) < 256)


def divide(node: Node) -> Value:
    a, b = node.value(0), node.value(1)
    if integer_range(a.dtype):
        raise Unsupported("it divides integers", "divide in float and quantise the result")
    if not isinstance(b, Constant):
        return pointwise(node, lambda x, y: x / y if y else UNBOUNDED * (1 if x > 0 else -1))
    if not b.array.all():
        raise Unsupported("it divides by 0", "remove the channels whose BatchNormalization gain is 0")
    if isinstance(a, FloatInput):
        return float_stage.step(a, "/", b.array)
    view = times(node.builder, node.activation(), np.asarray(1 / exact(node.builder, b), object))
    return replace(view, folded=(*view.folded, node.label))


def no_wrapping(value: _Result) -> _Result:
    bounds = integer_range(value.dtype)
    if bounds and isinstance(value, Activation):
        low, high = value_range(value)
        if low < bounds[0] or high > bounds[1]:
            raise Unsupported(f"its {value.dtype} result can wrap around", "cast its inputs to a wider type")
    return value


def batch_normalization(node: Node) -> Value:
    if node.attributes.get("training_mode") or node.output_count > 1:
        raise Unsupported("it is in training mode", "export the model in evaluation mode")
    value = node.value()
    along_channels = (-1,) + (1,) * (len(value.shape) - 2)
    parameters = [node.constant(position) for position in range(1, 5)]
    if any(parameter.shape != value.shape[1:2] for parameter in parameters):
        raise malformed(f"its parameters do not fit an input of shape {list(value.shape)}")
    epsilon = np.float32(node.attributes.get("epsilon", 1e-5))
    gamma, beta, mean, variance = (exact(node.builder, parameter) for parameter in parameters)
    variance = variance + Fraction(float(epsilon))
    if variance.min() <= 0:
        raise Unsupported("a variance is not positive", "check the training run, then export the model again")
    result: View
    if isinstance(value, FloatInput):  # in float32, as onnxruntime computes it
        gamma, beta, mean, variance = (p.array.astype(np.float32).reshape(along_channels) for p in parameters)
        gain = 1 / np.sqrt(variance + epsilon) * gamma
        result = float_stage.step(float_stage.step(value, "*", gain), "+", beta - mean * gain)
    else:
        gain = gamma / np.array([_square_root(number) for number in variance], object)
        result = times(node.builder, node.activation(), gain.reshape(along_channels))
        result = plus(node.builder, result, (beta - mean * gain).reshape(along_channels))
    return replace(result, folded=(*result.folded, node.label))


def _square_root(number: Fraction) -> Fraction:
    """Exact for the square of a fraction, and otherwise good to _ROOT_BITS bits."""
    root = math.isqrt(number.numerator * number.denominator << 2 * _ROOT_BITS)
    return Fraction(root, number.denominator << _ROOT_BITS)


def relu(node: Node) -> Value:
    return clipped(node, node.inputs[0], Constant(np.zeros((), np.float32)), None)


def clip(node: Node) -> Value:
    def bound(name: str, position: int) -> Constant | None:
        if node.has(position):
            return node.constant(position)
        return Constant(np.array(node.attributes[name], np.float32)) if name in node.attributes else None

    return clipped(node, node.inputs[0], bound("min", 1), bound("max", 2))


def clipped(node: Node, value: Value | None, low: Constant | None, high: Constant | None) -> Value:
    if isinstance(value, Joined):
        parts = (node.on(clipped(node, part, low, high)).value() for part in value.parts)
        return replace(value, parts=tuple(parts))
    below, above = (
        float(b.array.item()) if b else default for b, default in ((low, -np.inf), (high, np.inf))
    )
    if math.isnan(below) or math.isnan(above):
        raise malformed("a bound is NaN")
    if isinstance(value, Constant):
        return Constant(np.asarray(np.clip(value.array.astype(np.float64), below, above)).astype(value.dtype))
    if isinstance(value, FloatInput):
        return float_stage.clip(node, value, below, above)
    view = node.on(value).activation()
    least, most = (
        given.exact().item() if given and math.isfinite(number) else UNBOUNDED * int(np.sign(number))
        for given, number in ((low, below), (high, above))
    )
    view = replace(view, meaning=view.meaning.clip(least, most), origin=node.origin)
    if not (isinstance(view.meaning, Line) and view.meaning.keeps_codes):
        return view
    # In TI's form, whole numbers between two bounds are codes even where nothing was rounded.
    code_type = view.code_type or (view.dtype if low and high else None)
    return replace(clamp_codes(node.builder, view), code_type=code_type)


def extreme(node: Node) -> Value:
    """Max or Min: a clip where the other operand is one number."""
    is_max = node.origin.op_type == "Max"
    for value, bound in (node.inputs, node.inputs[::-1]) if len(node.inputs) == 2 else ():
        if (
            isinstance(bound, Constant)
            and bound.array.size == 1
            and bound.array.ndim <= len(node.on(value).value().shape)
        ):
            return clipped(node, value, *((bound, None) if is_max else (None, bound)))
    return pointwise(node, max if is_max else min) if len(node.inputs) > 1 else node.value()


def pointwise(node: Node, function: Callable[..., Any]) -> Activation:
    """A table for a function of Fractions, whose inputs are constants or come from one tensor."""
    values = [node.value(position) for position in range(len(node.inputs))]
    views = [node.on(value).activation() for value in values if not isinstance(value, Constant)]
    if not views:
        raise Unsupported("npucc cannot compute this op on constants", "fold the model's constants first")
    if not all(_same_elements(views[0], view) for view in views):
        raise Unsupported(
            "it combines two computed tensors", "use Add, Sub or Mul, or make one input a constant"
        )
    view, operands = views[0], []
    for value in values:
        if isinstance(value, Constant):
            view, operand = per_channel(node.builder, view, exact(node.builder, value))
            if view.tensor is not views[0].tensor and len(values) > 2:
                raise unquantised("its constants vary along an axis other than the channels")
            operands.append(operand[:, None])
    lines = max([1, *map(len, operands), *(other.meaning.lines for other in views)])
    tables = (tabulate(node.builder, other, lines).values for other in [view, *views[1:]])
    constants = iter(operands)
    arguments = [next(constants if isinstance(value, Constant) else tables) for value in values]
    return _checked(
        replace(view, meaning=Table(np.frompyfunc(function, len(values), 1)(*arguments)), code_type=None)
    )


def _same_elements(a: Activation, b: Activation) -> bool:
    return a.tensor is b.tensor and np.array_equal(a.index, b.index)


def _is_a_function(a: Activation, b: Activation) -> bool:
    """Whether two operands are functions of one tensor that a layer could not take as they are."""
    curved = any(isinstance(view.meaning, Table) or view.meaning.bounds for view in (a, b))
    return curved and _same_elements(a, b) and a.tensor.high - a.tensor.low < 512


def _aligned(node: Node, a: Activation, b: Activation) -> tuple[Array, list[tuple[ir.Tensor, Line]]]:
    """One layout for the result, and each operand in it with size 1 along the axes that it is broadcast on."""
    builder, shape = node.builder, limits.checked_shape(np.broadcast_shapes(a.shape, b.shape))
    views = [settle(builder, view)[0] for view in (a, b)]
    views = [replace(view, index=np.broadcast_to(view.index, shape)) for view in views]
    # A layer's own layout suits the next layer; an input's or a constant's may not.
    by_preference = sorted(views, key=lambda view: not _comes_from_a_layer(builder, view.tensor))
    orders = (layout.stored(view) for view in by_preference)
    order = next((order for order in orders if order is not None), layout.usual(shape))
    operands = []
    for view in views:
        tensor, line = layout.gather(builder, view, condense(view.index.ravel()[order]))
        assert isinstance(line, Line)
        operands.append((tensor, line))
    return order, operands


def _comes_from_a_layer(builder: Builder, tensor: ir.Tensor) -> bool:
    while isinstance(op := builder.producers.get(tensor), ir.Rescale | ir.Lookup):
        tensor = op.inputs[0]
    return not isinstance(op, ir.Quantize | ir.Constant | None)


def _result(
    node: Node, a: Activation, b: Activation, order: Array, tensor: ir.Tensor, line: Line
) -> Activation:
    shape = np.broadcast_shapes(a.shape, b.shape)
    index = np.broadcast_to(positions(tensor.shape), order.shape).ravel()[layout.index_of(order, shape)]
    return Activation(tensor=tensor, index=index, meaning=line, dtype=a.dtype)


def _add_tensors(node: Node, a: Activation, b: Activation) -> Activation:
    if _is_a_function(a, b):
        return pointwise(node.on(a, b), operator.add)
    order, ((x, first), (y, second)) = _aligned(node, a, b)
    shape = np.broadcast_shapes(x.shape, y.shape)
    unit = np.frompyfunc(_common_unit, 2, 1)(first.scale, second.scale)
    gains = [line.scale / unit for line in (first, second)]
    assert all(map(are_whole, gains))
    ends = [
        np.sort(gain[:, None] * np.array([t.low, t.high], object))
        for gain, t in zip(gains, (x, y), strict=True)
    ]
    total = ends[0] + ends[1]
    tensor = node.builder.emit_sums(
        ir.Add,
        shape,
        int(total.min()),
        int(total.max()),
        x,
        y,
        gains=tuple(tuple(np.broadcast_to(gain, shape[2])) for gain in gains),
        folded=a.folded + b.folded,
    )
    return _result(node, a, b, order, tensor, Line(unit, condense(first.offset + second.offset)))


def _common_unit(a: Fraction, b: Fraction) -> Fraction:
    """The greatest number of which both are whole multiples."""
    unit = Fraction(math.gcd(a.numerator, b.numerator), math.lcm(a.denominator, b.denominator))
    return unit or Fraction(1)


def _multiply_tensors(node: Node, a: Activation, b: Activation) -> Activation:
    if _is_a_function(a, b):
        return pointwise(node.on(a, b), operator.mul)
    order, ((x, first), (y, second)) = _aligned(node, a, b)
    zero_x, zero_y = first.code_of(0), second.code_of(0)
    if zero_x is None or zero_y is None:
        raise unquantised("it multiplies a tensor that has no code for 0")
    corners = [(p - zero_x) * (q - zero_y) for p in (x.low, x.high) for q in (y.low, y.high)]
    tensor = node.builder.emit_sums(
        ir.Mul,
        np.broadcast_shapes(x.shape, y.shape),
        min(corners),
        max(corners),
        x,
        y,
        zero_points=(zero_x, zero_y),
        folded=a.folded + b.folded,
    )
    return _result(node, a, b, order, tensor, Line(condense(first.scale * second.scale), fractions([0])))
