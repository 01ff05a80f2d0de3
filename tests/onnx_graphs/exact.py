"""Evaluates an ONNX graph as its specification reads, in Fractions. It shares nothing with npucc.

Arithmetic on a float input stays float32 until its first rounding, as does arithmetic on constants.
Where elements only move, onnxruntime says where to.
"""

import decimal
import math
from fractions import Fraction
from functools import reduce

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

MOVING = {
    *("DepthToSpace", "Expand", "Flatten", "Gather", "Pad", "Reshape", "Resize", "Slice"),
    *("SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
}
ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.true_divide}
REDUCTIONS = {"ReduceSum": np.sum, "ReduceMean": np.sum, "ReduceMax": np.max, "ReduceMin": np.min}
FUNCTIONS = {
    "Abs": abs,
    "Elu": lambda x, alpha=1: x if x > 0 else alpha * math.expm1(x),
    "Erf": math.erf,
    "HardSigmoid": lambda x, alpha, beta: max(0, min(1, alpha * x + beta)),
    "HardSwish": lambda x: x * max(0, min(6, x + 3)) / 6,
    "LeakyRelu": lambda x, alpha: x if x > 0 else alpha * x,
    "Neg": lambda x: -x,
    "PRelu": lambda x, slope: x if x > 0 else slope * x,
    "Sigmoid": lambda x: 1 / (1 + math.exp(min(-x, 700))),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Tanh": math.tanh,
}


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def evaluate(model, samples):
    """All values by name for each sample, a sample being one array for each input."""
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    evaluator, graph = Evaluator(opset), model.graph
    for sample in samples:
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        values |= {info.name: array for info, array in zip(graph.input, sample, strict=True)}
        for node in graph.node:
            values |= evaluator.step(node, values)
        yield values


def along(array, axis, rank):
    """A per-channel parameter, shaped to broadcast."""
    return array.reshape([-1 if i == axis % rank else 1 for i in range(rank)] if array.size > 1 else ())


class Evaluator:
    """With `number=float` it is quick and inexact, which is enough to choose scales."""

    def __init__(self, opset, number=Fraction):
        self.opset, self.number, self.moves = opset, number, {}

    def real(self, array):
        if self.number is float:
            return np.asarray(array, np.float64)
        array = np.asarray(array)
        return np.array([Fraction(x) for x in array.ravel().tolist()], object).reshape(array.shape)

    def each(self, function, *arrays):
        return self.real(np.frompyfunc(function, len(arrays), 1)(*map(self.real, arrays)))

    def step(self, node, values):
        inputs = [values[name] if name else None for name in node.input]
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type in MOVING:
            return dict(zip(node.output, self.move(node, *inputs), strict=True))
        return {node.output[0]: np.asarray(self.compute(node.op_type, inputs, attributes))}

    def compute(self, op_type, inputs, attributes):
        if op_type in ARITHMETIC:
            in_float32 = all(array.dtype == np.float32 for array in inputs)
            return ARITHMETIC[op_type](*(inputs if in_float32 else map(self.real, inputs)))
        if op_type in FUNCTIONS:
            constants = {name: self.number(value) for name, value in attributes.items()}
            return self.each(lambda *x: FUNCTIONS[op_type](*x, **constants), *inputs)
        if op_type in REDUCTIONS:
            return self.reduce(op_type, *inputs, **attributes)
        if op_type in ("QLinearAdd", "QLinearMul"):
            operands = [self.DequantizeLinear(*inputs[:3]), self.DequantizeLinear(*inputs[3:6])]
            return self.QuantizeLinear(self.compute(op_type[7:], operands, attributes), *inputs[6:])
        if op_type.startswith("QLinear") and not hasattr(self, op_type):
            attributes.pop("opset", None)
            if op_type == "QLinearAveragePool":  # it counts what ceil_mode adds, which AveragePool does not
                attributes["divisor"] = math.prod(attributes["kernel_shape"])
            result = self.compute(op_type[7:], [self.DequantizeLinear(*inputs[:3])], attributes)
            return self.QuantizeLinear(result, *inputs[3:])
        return getattr(self, op_type)(*inputs, **attributes)

    def move(self, node, data, *constants):
        """Runs the node on the elements' numbers, from 1. The number 0 stands for padding."""
        padding = np.zeros(1, data.dtype)
        if node.op_type == "Pad" and len(constants) > 1 and constants[1] is not None:
            padding = (self.real(constants[1]) if data.dtype == object else constants[1]).reshape(1)
            constants = (constants[0], np.zeros((), np.float32), *constants[2:])
        if node.output[0] not in self.moves:
            tensors = [
                numpy_helper.from_array(array, name)
                for name, array in zip(node.input[1:], constants, strict=True)
                if name
            ]
            source, *results = (
                helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
                for name in (node.input[0], *node.output)
            )
            graph = helper.make_graph([node], "move", [source], results, tensors)
            model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", self.opset)])
            numbers = np.arange(1, data.size + 1, dtype=np.float32).reshape(data.shape)
            self.moves[node.output[0]] = session(model).run(None, {node.input[0]: numbers})
        elements = np.concatenate([padding, data.ravel()])
        return [elements[numbers.astype(int)] for numbers in self.moves[node.output[0]]]

    def reduce(self, op_type, x, axes=None, keepdims=1):
        result = np.asarray(REDUCTIONS[op_type](self.real(x), tuple(axes), keepdims=bool(keepdims)))
        return result / (x.size // result.size) if op_type == "ReduceMean" else result

    def windows(self, x, kernel, strides=None, dilations=None, pads=None, auto_pad=b"", ceil_mode=0):
        """For each axis and each output, the input position of each tap; and the padded input's bounds."""
        rank, positions, bounds = len(kernel), [], []
        strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
        for i, size in enumerate(x.shape[2:]):
            before, after, extent = pads[i], pads[rank + i], (kernel[i] - 1) * dilations[i] + 1
            if auto_pad.startswith(b"SAME"):
                total = max(0, (math.ceil(size / strides[i]) - 1) * strides[i] + extent - size)
                after = total // 2 if auto_pad == b"SAME_LOWER" else total - total // 2
                before = total - after
            count = (math.ceil if ceil_mode else math.floor)(
                (size + before + after - extent) / strides[i]
            ) + 1
            starts = [n * strides[i] - before for n in range(count)]
            starts = [start for start in starts if start < size or not ceil_mode]
            positions.append([range(start, start + extent, dilations[i]) for start in starts])
            bounds.append(size + after)
        return positions, bounds

    def pool(self, x, combine, kernel_shape, **geometry):
        positions, bounds = self.windows(x, kernel_shape, **geometry)
        x = self.real(x)
        result = np.zeros((*x.shape[:2], *map(len, positions)), x.dtype)
        for place in np.ndindex(result.shape[2:]):
            taps = [axis[n] for axis, n in zip(positions, place, strict=True)]
            inside = [
                [p for p in axis if 0 <= p < size] for axis, size in zip(taps, x.shape[2:], strict=True)
            ]
            padded = math.prod(sum(p < end for p in axis) for axis, end in zip(taps, bounds, strict=True))
            result[(..., *place)] = combine(x[(..., *np.ix_(*inside))].reshape(*x.shape[:2], -1), padded)
        return result

    def MaxPool(self, x, **attributes):
        return self.pool(x, lambda cells, _: cells.max(-1), **attributes).astype(x.dtype)

    def AveragePool(self, x, count_include_pad=0, divisor=None, **attributes):
        def mean(cells, padded):
            return cells.sum(-1) / ((divisor or padded) if count_include_pad else cells.shape[-1])

        return self.pool(x, mean, **attributes)

    def GlobalAveragePool(self, x):
        return self.AveragePool(x, kernel_shape=x.shape[2:])

    def GlobalMaxPool(self, x):
        return self.MaxPool(x, kernel_shape=x.shape[2:])

    def Conv(self, x, weights, bias=None, group=1, **geometry):
        x, weights = self.real(x), self.real(weights)
        positions, _ = self.windows(x, weights.shape[2:], **geometry)
        result = self.real(np.zeros((len(x), len(weights), *map(len, positions))))
        for place in np.ndindex(result.shape[2:]):
            for tap in np.ndindex(weights.shape[2:]):
                at = [axis[n][k] for axis, n, k in zip(positions, place, tap, strict=True)]
                if all(0 <= p < size for p, size in zip(at, x.shape[2:], strict=True)):
                    cells = x[(..., *at)].reshape(len(x), group, 1, -1)
                    products = cells * weights[(..., *tap)].reshape(group, -1, weights.shape[1])
                    result[(..., *place)] += products.sum(-1).reshape(len(x), -1)
        return result if bias is None else result + along(self.real(bias), 1, x.ndim)

    def ConvTranspose(self, x, weights, bias=None, *, group, strides, dilations, pads, output_padding):
        x, weights, rank = self.real(x), self.real(weights), x.ndim - 2
        last = (np.array(x.shape[2:]) - 1) * strides + (np.array(weights.shape[2:]) - 1) * dilations
        result = self.real(np.zeros((len(x), weights.shape[1] * group, *(last + 1 + output_padding))))
        for place in np.ndindex(x.shape[2:]):
            for tap in np.ndindex(weights.shape[2:]):
                cells = x[(..., *place)].reshape(len(x), group, -1, 1)
                products = cells * weights[(..., *tap)].reshape(group, -1, weights.shape[1])
                at = np.array(place) * strides + np.array(tap) * dilations
                result[(..., *at)] += products.sum(2).reshape(len(x), -1)
        result = result[(..., *(slice(pads[i], -pads[rank + i] or None) for i in range(rank)))]
        return result if bias is None else result + along(self.real(bias), 1, x.ndim)

    def MatMul(self, a, b):
        return self.real(a) @ self.real(b)

    def Gemm(self, a, b, c=0, alpha=1, beta=1, transA=0, transB=0):
        product = self.MatMul(a.T if transA else a, b.T if transB else b)
        return self.number(alpha) * product + self.number(beta) * self.real(c)

    def BatchNormalization(self, x, *parameters, epsilon):
        gamma, beta, mean, variance = (along(parameter, 1, x.ndim) for parameter in parameters)
        if x.dtype == np.float32:
            gain = 1 / np.sqrt(variance + np.float32(epsilon)) * gamma
            return x * gain + (beta - mean * gain)
        with decimal.localcontext(prec=200):
            sigma = self.each(
                lambda v: (decimal.Decimal(float(v)) + decimal.Decimal(epsilon)).sqrt(), variance
            )
        return (x - self.real(mean)) / sigma * self.real(gamma) + self.real(beta)

    def Softmax(self, x, axis):
        axes = axis if self.opset >= 13 else tuple(range(axis % x.ndim, x.ndim))
        powers = np.exp((x - x.max(axes, keepdims=True)).astype(float))
        return self.real(powers / powers.sum(axes, keepdims=True))

    def Concat(self, *parts, axis):
        return np.concatenate(parts, axis)

    def Relu(self, x):
        return self.Clip(x, np.float32(0))

    def Clip(self, x, low=None, high=None):
        bounds = [
            (pick, bound) for pick, bound in ((np.maximum, low), (np.minimum, high)) if bound is not None
        ]
        return reduce(
            lambda y, pair: pair[0](y, self.real(pair[1]) if x.dtype == object else pair[1]), bounds, x
        )

    def Floor(self, x):
        return self.each(math.floor, x)

    def Round(self, x):
        return self.each(round, x)

    def Identity(self, x):
        return x

    def Cast(self, x, to):
        return self.real(x) if to == onnx.TensorProto.FLOAT else x.astype(helper.tensor_dtype_to_np_dtype(to))

    def QuantizeLinear(self, x, scale, zero_point, axis=1):
        codes = self.Round(self.compute("Div", [x, along(scale, axis, x.ndim)], {}))
        codes = codes + self.real(along(zero_point, axis, x.ndim))
        kind = np.iinfo(zero_point.dtype)
        return np.asarray(np.clip(codes, kind.min, kind.max)).astype(zero_point.dtype)

    def DequantizeLinear(self, x, scale, zero_point=None, axis=1):
        zero = 0 if zero_point is None else self.real(along(zero_point, axis, x.ndim))
        return (self.real(x) - zero) * self.real(along(scale, axis, x.ndim))

    def QLinearConv(self, *inputs, **attributes):
        bias = self.real(inputs[8]) * self.real(inputs[1]) * self.real(inputs[4]) if inputs[8:] else None
        x, weights = self.DequantizeLinear(*inputs[:3]), self.DequantizeLinear(*inputs[3:6], axis=0)
        return self.QuantizeLinear(self.Conv(x, weights, bias, **attributes), *inputs[6:8])

    def QLinearMatMul(self, *inputs):
        a, b = self.DequantizeLinear(*inputs[:3]), self.DequantizeLinear(*inputs[3:6], axis=-1)
        return self.QuantizeLinear(self.MatMul(a, b), *inputs[6:])

    def QGemm(self, *inputs, transB):
        bias = 0 if inputs[6] is None else self.real(inputs[6]) * self.real(inputs[1]) * self.real(inputs[4])
        a, b = self.DequantizeLinear(*inputs[:3]), self.DequantizeLinear(*inputs[3:6], axis=1 - transB)
        return self.QuantizeLinear(self.Gemm(a, b, bias, transB=transB), *inputs[7:])

    def QLinearConcat(self, scale, zero_point, *parts, axis):
        reals = [self.DequantizeLinear(*parts[first : first + 3]) for first in range(0, len(parts), 3)]
        return self.QuantizeLinear(self.Concat(*reals, axis=axis), scale, zero_point)
