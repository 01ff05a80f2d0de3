"""The lossy rewrite of any graph into TI's form: zero points of 0, and requantisation by a pure shift."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from npucc import interpreter, ir, passes
from npucc.ir import Array
from npucc.npu.editing import Names, channelwise, positions
from npucc.npu.form import OffsetScaleShift, padding, softmax_input_step
from npucc.npu.frames import Frame, choose_frame, find_needs, float_line, line, shared_line
from npucc.npu.straighten import straighten
from npucc.npu.weights import LARGEST_WEIGHT, fit_weights

# The CPU's steps are float32, which is exact while an operand's and a scale's bits add up to 24.
_INPUT_SCALE_BITS = 12  # as TI's exporter gives an input stage
_SUM_SCALE_BITS = 8
_OFFSET_FRACTIONS = 4


def rewrite(graph: ir.Graph, samples: Sequence[Array]) -> ir.Graph:
    """Nearly the same function, with ports of the ONNX file's own types, as `samples` have."""
    source = straighten(passes.float_io(graph))
    rewriter = _Rewriter(source, samples)
    for op in source.ops:
        rewriter.add(op)
    outputs = tuple(rewriter.output(port) for port in source.outputs)
    return ir.Graph(source.inputs, tuple(rewriter.ops), outputs)


def _scaled(slope: Array, intercept: Array, bits: int) -> OffsetScaleShift:
    """`round(value * slope + intercept)`, with scales of that many bits."""
    slope = np.where(slope == 0, 2.0**-24, slope)
    shift = np.maximum(1, bits - np.frexp(slope)[1])
    return OffsetScaleShift((intercept + 0.5) / slope, np.rint(slope * 2.0**shift), shift)


def _cpu_requant(slope: Array, intercept: Array, frame: Frame, bits: int) -> ir.Requant:
    """From a line in source codes, for an op that the CPU runs: it may have any scale."""
    constants = _scaled(slope / frame.gain, (intercept - frame.zero) / frame.gain, bits)
    offset = (np.rint(constants.offset * _OFFSET_FRACTIONS) / _OFFSET_FRACTIONS).astype(np.float32)
    return replace(constants, offset=offset).requant(frame.low, frame.high)


class _Rewriter:
    """Goes through the source's ops in order, running the new ones on the samples as it makes them."""

    def __init__(self, source: ir.Graph, samples: Sequence[Array]) -> None:
        self.ops: list[ir.Op] = []
        self._names = Names(source)
        self._source_values = interpreter.trace(source, samples)
        self._needs = find_needs(source, self._source_values)
        self._values = {port.tensor: self._source_values[port.tensor.name] for port in source.inputs}
        self._new: dict[ir.Tensor, tuple[ir.Tensor, Frame]] = {}
        for port in source.inputs:
            given = port.tensor
            self._new[given] = given, Frame(1, 0, given.low, given.high)
            if given.dtype != "float32":
                frame = self._frame(given, 0)
                output = frame.tensor(self._names.variant(given, "normalised", given.shape))
                self._new[given] = self._convert(given, output, frame), frame

    def add(self, op: ir.Op) -> None:
        if isinstance(op, ir.Rescale) and (frame := self._passed_frame(op)):
            self._new[op.output] = self._new[op.inputs[0]][0], frame
            return
        if isinstance(op, ir.Rescale) or (isinstance(op, ir.SumPool) and _needs_weights(op)):
            op = channelwise(op)
        new, frame = self._translate(op)
        output = op.output if isinstance(op, ir.Dequantize) else frame.tensor(op.output)
        self._new[op.output] = self._emit(replace(new, output=output)), frame

    def output(self, port: ir.Port) -> ir.Port:
        """An integer output gets its source's codes back."""
        wanted, (tensor, frame) = port.tensor, self._new[port.tensor]
        if tensor == wanted and (wanted.dtype == "float32" or frame[:2] == (1, 0)):
            return port
        restored = self._names.variant(wanted, "restored", wanted.shape)
        return replace(port, tensor=self._convert(wanted, restored, Frame(1, 0, wanted.low, wanted.high)))

    def _emit(self, op: ir.Op) -> ir.Tensor:
        self.ops.append(op)
        self._values[op.output] = interpreter.evaluate(op, *(self._values[tensor] for tensor in op.inputs))
        return op.output

    def _convert(self, source: ir.Tensor, output: ir.Tensor, wanted: Frame) -> ir.Tensor:
        """A source tensor in another frame, by the CPU."""
        tensor, frame = self._new[source]
        ones = np.ones(source.shape.channels)
        requant = _cpu_requant(frame.gain * ones, frame.zero * ones, wanted, _INPUT_SCALE_BITS)
        name = self._names.fresh(f"{output.name}/rescale")
        return self._emit(ir.Rescale(name=name, inputs=(tensor,), output=output, requant=requant))

    def _frame(self, tensor: ir.Tensor, zero_point: float) -> Frame:
        return choose_frame(self._needs[tensor], zero_point, self._source_values[tensor.name])

    def _passed_frame(self, op: ir.Rescale) -> Frame | None:
        """A Rescale that clamps nothing costs nothing: its input's codes can stand for its output."""
        if not (passed := shared_line(op)):
            return None
        slope, intercept = passed
        frame, need = self._new[op.inputs[0]][1], self._needs[op.inputs[0]]
        if (
            need.low * slope + intercept < op.requant.low - 1
            or need.high * slope + intercept > op.requant.high + 1
        ):
            return None
        return frame._replace(gain=frame.gain * slope, zero=frame.zero * slope + intercept)

    def _translate(self, op: ir.Op) -> tuple[ir.Op, Frame]:
        """The new op, but for its output, and that output's frame."""
        inputs = tuple(self._new[tensor][0] for tensor in op.inputs)
        frames = [self._new[tensor][1] for tensor in op.inputs]
        match op:
            case ir.Conv():
                return self._conv(op, inputs[0], frames[0])
            case ir.SumPool():
                frame = self._frame(op.output, op.requant.zero_point)
                return _pool(replace(op, inputs=inputs), frames[0], frame)
            case ir.Add() | ir.Mul():
                frame = self._frame(op.output, op.requant.zero_point)
                moved = replace(op, inputs=inputs)
                return _add(moved, frames, frame) if isinstance(moved, ir.Add) else _mul(
                    moved, frames, frame
                ), frame
            case ir.Quantize():
                frame = self._frame(op.output, op.zero_point)
                return _input_stage(op, frame), frame
            case ir.Dequantize():
                return _output_stage(replace(op, inputs=inputs), frames[0]), frames[0]
            case ir.MaxPool():
                return replace(op, inputs=inputs), frames[0]
            case ir.Rearrange():
                return replace(op, inputs=inputs, fill=int(frames[0].encode(op.fill))), frames[0]
            case ir.Concat():
                return self._concat(op, frames)
            case ir.Constant():
                frame = self._frame(op.output, 0)
                return replace(op, values=frame.encode(op.values)), frame
            case ir.Lookup():
                frame, given = self._frame(op.output, 0), frames[0]
                at = given.gain * np.arange(given.low, given.high + 1) + given.zero - op.inputs[0].low
                table = np.array([np.interp(at, np.arange(len(entries)), entries) for entries in op.table])
                return replace(op, inputs=inputs, table=frame.encode(table)), frame
            case ir.Softmax():
                distances = np.arange(frames[0].high - frames[0].low + 1) * frames[0].gain
                table = np.rint(op.table[0] * np.exp(-distances * softmax_input_step(op))).astype(
                    op.table.dtype
                )
                return replace(op, inputs=inputs, table=table), Frame(1, 0, op.output.low, op.output.high)
        raise TypeError(f"no rewrite for {type(op).__name__}")

    def _conv(self, op: ir.Conv, tensor: ir.Tensor, given: Frame) -> tuple[ir.Conv, Frame]:
        slope, intercept = line(op.requant)
        weights = op.weights * slope.reshape(-1, 1, 1, 1)
        frame = self._frame(op.output, op.requant.zero_point)
        # Every channel's weights must fit at a shift of 0, and one channel's at a shift of 1.
        peaks = np.abs(weights).max(axis=(1, 2, 3)) * given.gain / LARGEST_WEIGHT
        frame = frame._replace(gain=max(frame.gain, peaks.max(), 2 * peaks.min()))
        bias = (weights.sum(axis=(1, 2, 3)) * given.zero + intercept - frame.zero) / frame.gain
        op = self._padded_with_zeros(op, tensor, given)
        real = weights * given.gain / frame.gain
        whole, constants = fit_weights(op, real, bias, self._values[op.inputs[0]])
        return replace(op, weights=whole, requant=constants.requant(frame.low, frame.high)), frame

    def _padded_with_zeros(self, op: ir.Conv, tensor: ir.Tensor, given: Frame) -> ir.Conv:
        """The op on its new input. The NPU pads only with 0, so any other padding is the CPU's."""
        top, left, bottom, right = padding(op)
        if any(padding(op)) and (fill := int(given.encode(op.pad_value))):
            margins = [(top, bottom), (left, right), (0, 0)]
            index = np.pad(positions(tensor.shape), margins, constant_values=-1)
            tensor = self._emit(self._names.moved(tensor, "padded", index, fill))
            op = replace(op, window=replace(op.window, pad=(0, 0)))
        return replace(op, inputs=(tensor,), pad_value=0)

    def _concat(self, op: ir.Concat, frames: Sequence[Frame]) -> tuple[ir.Op, Frame]:
        frame = (
            frames[0]
            if np.allclose(frames, frames[0])
            else self._frame(op.output, self._needs[op.output].pad or 0)
        )
        inputs = tuple(
            self._new[source][0]
            if np.allclose(given, frame)
            else self._convert(
                source, frame.tensor(self._names.variant(source, "joined", source.shape)), frame
            )
            for source, given in zip(op.inputs, frames, strict=True)
        )
        return replace(op, inputs=inputs), frame


def _needs_weights(op: ir.SumPool) -> bool:
    """A shift alone cannot follow scales that differ by channel."""
    return op.boost is None and not _has_one_scale(op)


def _has_one_scale(op: ir.SumPool) -> bool:
    return len(set(op.requant.scale)) == 1 and op.requant.scale[0] > 0


def _pool(op: ir.SumPool, given: Frame, frame: Frame) -> tuple[ir.SumPool, Frame]:
    """Divides by a power of two; the rest of 1/area goes into the frame, and so into the next layer."""
    slope, intercept = line(op.requant)
    zero_point = int(given.encode(op.zero_point)) if any(padding(op)) else 0
    if not any(padding(op)):
        intercept += slope * op.window.taps * (given.zero - op.zero_point)
    slope *= given.gain
    if not _has_one_scale(op):
        return replace(
            op, zero_point=zero_point, requant=_cpu_requant(slope, intercept, frame, _SUM_SCALE_BITS)
        ), frame
    shift = max(1, math.ceil(math.log2(frame.gain / slope[0]) - 1e-6))
    frame = frame._replace(gain=slope[0] * 2**shift)
    offset = np.floor((intercept - frame.zero) / slope[0] + 2 ** (shift - 1) + 1e-6)
    constants = OffsetScaleShift(offset, np.ones(len(slope)), np.full(len(slope), shift))
    return replace(op, zero_point=zero_point, requant=constants.requant(frame.low, frame.high)), frame


def _add(op: ir.Add, frames: Sequence[Frame], frame: Frame) -> ir.Add:
    slope, intercept = line(op.requant)
    gains = np.array(op.gains, float) * slope
    intercept += [given.zero for given in frames] @ gains
    gains *= np.array([[given.gain] for given in frames]) / frame.gain
    shift = np.maximum(1, _INPUT_SCALE_BITS - np.frexp(np.abs(gains).max(axis=0))[1])
    first, second = (tuple(Fraction(int(gain)) for gain in side) for side in np.rint(gains * 2.0**shift))
    offset = np.floor(((intercept - frame.zero) / frame.gain + 0.5) * 2.0**shift)
    requant = OffsetScaleShift(offset, np.ones(len(shift)), shift).requant(frame.low, frame.high)
    return replace(op, gains=(first, second), requant=requant)


def _mul(op: ir.Mul, frames: Sequence[Frame], frame: Frame) -> ir.Mul:
    slope, intercept = line(op.requant)
    a, b = (
        round((zero - given.zero) / given.gain) for zero, given in zip(op.zero_points, frames, strict=True)
    )
    requant = _cpu_requant(slope * frames[0].gain * frames[1].gain, intercept, frame, _SUM_SCALE_BITS)
    return replace(op, zero_points=(a, b), requant=requant)


def _input_stage(op: ir.Quantize, frame: Frame) -> ir.Quantize:
    slope, intercept = float_line(op.steps)
    intercept = intercept + op.zero_point - (0.5 if op.rounding == "floor" else 0)
    constants = _scaled(slope / frame.gain, (intercept - frame.zero) / frame.gain, _INPUT_SCALE_BITS)
    steps = (
        ir.FloatStep("+", constants.offset.astype(np.float32)),
        ir.FloatStep("*", constants.scale.astype(np.float32)),
        ir.FloatStep("*", (0.5**constants.shift).astype(np.float32)),
    )
    return replace(op, steps=steps, rounding="floor", zero_point=0)


def _output_stage(op: ir.Dequantize, given: Frame) -> ir.Dequantize:
    slope, intercept = float_line(op.steps)
    zero_point = round((op.zero_point - given.zero) / given.gain)
    intercept = intercept + slope * (zero_point * given.gain + given.zero - op.zero_point)
    steps = [ir.FloatStep("*", (slope * given.gain).astype(np.float32))]
    if np.any(np.abs(intercept) > 1e-6 * np.abs(slope)):
        steps.append(ir.FloatStep("+", intercept.astype(np.float32)))
    return replace(op, steps=tuple(steps), zero_point=zero_point)
