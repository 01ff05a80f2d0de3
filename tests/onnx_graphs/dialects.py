"""How each kind of exporter writes inputs, weights and roundings, with random choices among its habits."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.onnx_graphs.exact import Evaluator, along
from tests.onnx_graphs.maker import Maker


class RandomMaker(Maker):
    """Runs each node on a sample as it is added, so that scales can be fitted to the values."""

    def __init__(self, rng, opset):
        super().__init__(opset)
        self.rng, self.values, self.evaluator = rng, {}, Evaluator(opset, float)

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def input(self, shape, dtype=np.float32):
        name = super().input(["batch", *shape[1:]] if self.chance(0.2) else shape, dtype)
        self.values[name] = random_input(self.rng, shape, dtype)
        return name

    def constant(self, value):
        name = super().constant(value)
        self.values[name] = numpy_helper.to_array(self.initializers[-1])
        return name

    def node(self, *arguments, **attributes):
        result = super().node(*arguments, **attributes)
        self.values |= self.evaluator.step(self.nodes[-1], self.values)
        return result

    def shape(self, x):
        return self.values[x].shape

    def channels(self, x, low, high):
        """Random float32 values, one for each channel of x, shaped to broadcast."""
        return along(self.rng.uniform(low, high, self.shape(x)[1]).astype(np.float32), 1, len(self.shape(x)))

    def output_info(self, name):
        dtype = self.values[name].dtype
        element = TensorProto.FLOAT if dtype.kind == "f" else helper.np_dtype_to_tensor_dtype(dtype)
        return helper.make_tensor_value_info(name, element, self.shape(name))

    def weight_codes(self, shape, low, high):
        """Ordinary, sparse, or only the extremes."""
        codes = self.rng.integers(low, high + 1, shape)
        return self.pick(codes, codes, codes * (self.rng.random(shape) < 0.4), np.where(codes % 2, low, high))


def random_input(rng, shape, dtype):
    if np.dtype(dtype).kind != "f":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.normal(0, 1.5, shape)
    return np.where(rng.random(shape) < 0.3, np.round(values * 128) / 128, values).astype(np.float32)


class Qdq(RandomMaker):
    """Converted PyTorch, onnxruntime and TensorFlow files."""

    def __init__(self, rng):
        super().__init__(rng, int(rng.choice([11, 13, 17, 18, 21])))
        self.code_type = self.pick(np.int8, np.uint8)
        self.ties = self.chance(0.35)  # powers of two as scales make roundings fall on exact halves
        self.parameters = {}

    def scale(self, wanted):
        return np.float32(2.0 ** np.round(np.log2(wanted)) if self.ties else wanted)

    def start(self, shape):
        if self.chance(0.2):
            kind = np.iinfo(self.code_type)
            zero_point = self.code_type(self.between(kind.min, kind.max))
            if len(shape) == 4:
                x = self.input([shape[0], *shape[2:], shape[1]], self.code_type)
                x = self.node("Transpose", x, perm=[0, 3, 1, 2])
            else:
                x = self.input(shape, self.code_type)
            return self.dequantised(x, self.scale(0.03), zero_point)
        x = self.input(shape)
        match self.between(0, 7):
            case 0:
                x = self.batch_norm(x)
            case 1:
                x = self.node("Sub", x, self.channels(x, -1, 1))
                x = self.node("Div", x, self.channels(x, 0.5, 2))
            case 2:
                x = self.node("Mul", self.node("Clip", x, -2.0, 2.5), self.pick(0.7, -1.5))
            case 3 if len(shape) > 2:
                x = self.node("Pad", x, [0, 0, 1] + [0] * (2 * len(shape) - 3))
        return self.quantised(x)

    def batch_norm(self, x):
        count, size = self.shape(x)[1], np.abs(self.values[x]).max() or 1.0
        gamma = self.rng.uniform(0.3, 2, count) * self.rng.choice([1, 1, 1, 1, -1, 0], count)
        beta, mean = self.rng.normal(0, 0.3, (2, count))
        variance = self.rng.uniform(0.1, 1, count) * float(size) ** 2
        return self.node("BatchNormalization", x, gamma, beta, mean * size, variance, epsilon=1e-5)

    def quantised(self, x, like=None):
        """Q and DQ, with the parameters of `like` or with new ones that may saturate a little."""
        if like in self.parameters:
            scale, zero_point = self.parameters[like]
        else:
            low, high = min(self.values[x].min(), 0), max(self.values[x].max(), 0)
            scale = self.scale(
                max(high - low, 1e-3) / 255 * self.pick(0.6, 1, 1, 1.3, 9) * self.rng.uniform(0.9, 1.1)
            )
            kind = np.iinfo(self.code_type)
            fitted = int(np.clip(kind.min - round(low / scale), kind.min, kind.max))
            zero_point = self.code_type(self.pick(*[fitted] * 8, kind.min, kind.max, kind.min + 128))
        return self.dequantised(self.codes(x, scale, zero_point), scale, zero_point)

    def codes(self, x, scale, zero_point):
        return self.node("QuantizeLinear", x, scale, zero_point)

    def dequantised(self, codes, scale, zero_point):
        x = self.node("DequantizeLinear", codes, scale, zero_point)
        self.parameters[x] = scale, zero_point
        return x

    def layer(self, op_type, x, shape, axis, outputs, **attributes):
        """A layer with weights of this shape, whose scales may vary along `axis`."""
        count = shape[axis] if self.opset >= 13 and shape[axis] == outputs and self.chance(0.7) else 1
        scale = self.scale(self.rng.uniform(0.002, 0.02, count) * self.rng.choice([1] * 9 + [1e-4], count))
        codes, zero_point = self.weight_codes(shape, -128, 127), np.zeros(count, int)
        if self.chance(0.25):
            zero_point[:] = self.between(-128, 127)
        dtype, shift = (np.uint8, 128) if self.code_type is np.uint8 and self.chance(0.4) else (np.int8, 0)
        parameters = [
            array if count > 1 else array[0] for array in (scale, (zero_point + shift).astype(dtype))
        ]
        weights = self.stored_weights(
            (codes + shift).astype(dtype), *parameters, **({"axis": axis} if count > 1 else {})
        )
        if op_type == "MatMul" or self.chance(0.2):
            return self.node(op_type, x, weights, **attributes)
        step = (self.parameters.get(x, [np.float32(0.01)])[0] * parameters[0]).astype(np.float32)
        return self.node(
            op_type, x, weights, self.bias(self.rng.integers(-9000, 9000, outputs), step), **attributes
        )

    def stored_weights(self, codes, scale, zero_point, **axis):
        return self.node("DequantizeLinear", codes, scale, zero_point, **axis)

    def bias(self, codes, step):
        return self.node(
            "DequantizeLinear", codes.astype(np.int32), step, **({"axis": 0} if step.ndim else {})
        )

    def activated(self, x):
        high = float(self.values[x].max()) * 0.7
        match self.between(0, 4):
            case 0 | 1:
                return self.node("Relu", x)
            case 2 if high > 0:
                return self.node("Clip", x, self.pick(0.0, -high / 2), high)
        return x

    def finished(self, x):
        return self.quantised(self.activated(x))

    def output(self, x):
        producer = next(node for node in self.nodes if x in node.output)
        return producer.input[0] if producer.op_type == "DequantizeLinear" and self.chance(0.2) else x


class FakeQuantised(Qdq):
    """PyTorch graphs that are still fake-quantised, and Brevitas: float weights, BatchNorm, narrow codes."""

    def codes(self, x, scale, zero_point):
        codes = super().codes(x, scale, zero_point)
        if self.opset >= 13 and self.chance(0.2):
            kind = np.iinfo(self.code_type)
            bounds = np.clip([int(zero_point) - 7, int(zero_point) + self.pick(8, 100)], kind.min, kind.max)
            return self.node("Clip", codes, *bounds.astype(self.code_type))
        return self.node("Cast", codes, to=helper.np_dtype_to_tensor_dtype(np.dtype(self.code_type)))

    def stored_weights(self, codes, scale, zero_point, **axis):
        real = self.evaluator.DequantizeLinear(codes, scale, zero_point, **axis)
        codes = self.node(
            "QuantizeLinear", real * self.rng.uniform(0.98, 1.02, real.shape), scale, zero_point, **axis
        )
        return super().stored_weights(codes, scale, zero_point, **axis)

    def bias(self, codes, step):
        return codes * self.rng.uniform(0.9, 1.1, codes.shape) * step

    def finished(self, x):
        if len(self.shape(x)) < 2:
            return super().finished(x)
        if self.chance(0.4):
            x = self.node("Div", x, self.channels(x, 0.5, 2) * self.pick(1, -1))
        if self.chance(0.15) and self.shape(x)[1] < 9:
            return self.quantised(self.batch_norm(self.activated(x)))
        return super().finished(self.batch_norm(x) if self.chance(0.7) else x)


class OperatorForm(Qdq):
    """Written as QDQ, after which each layer between quantisers becomes its QLinear op."""

    UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")

    def activated(self, x):
        return x

    def model(self, *outputs):
        makers = {name: node for node in self.nodes for name in node.output}
        nodes = [self.fused(node, makers) or node for node in self.nodes]
        needed, self.nodes = set(outputs), []
        for node in reversed(nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                self.nodes.insert(0, node)
        self.initializers = [tensor for tensor in self.initializers if tensor.name in needed]
        return super().model(*outputs)

    def fused(self, quantiser, makers):
        layer = makers.get(quantiser.input[0]) if quantiser.op_type == "QuantizeLinear" else None
        sources = [makers.get(name) for name in layer.input] if layer else []
        if not sources or any(node is None or node.op_type != "DequantizeLinear" for node in sources):
            return None
        attributes = {a.name: helper.get_attribute_value(a) for a in layer.attribute}
        operands, result = [name for node in sources for name in node.input], quantiser.input[1:]
        op_type, domain = f"QLinear{layer.op_type}", "com.microsoft"
        if layer.op_type in ("Conv", "MatMul"):
            inputs, domain = [*operands[:6], *result, *operands[6:7]], ""
        elif layer.op_type == "Gemm" and set(attributes) == {"transB"}:
            op_type, inputs = "QGemm", [*operands[:6], "".join(operands[6:7]), *result]
        elif layer.op_type == "Concat":
            inputs = [*result, *operands]
        elif layer.op_type in ("Add", "Mul", *self.UNARY) and "dilations" not in attributes:
            inputs = [*operands, *result]
            attributes |= {"opset": self.opset} if layer.op_type == "Softmax" else {}
        else:
            return None
        return helper.make_node(op_type, inputs, quantiser.output, domain=domain, **attributes)


class Ti(RandomMaker):
    """TI's form: whole numbers in float32 tensors, rounded by offset, scale and shift."""

    def __init__(self, rng):
        super().__init__(rng, 18)
        self.most_weight = self.pick(127, 127, 7, 1)
        self.most_code = self.pick(255, 255, 15)

    def start(self, shape):
        x = self.input(shape)
        x = self.node(
            "Mul", self.node("Add", x, self.channels(x, -1, 1)), np.round(self.channels(x, 2049, 4095))
        )
        x = self.node("Floor", self.node("Mul", x, (self.most_code + 1) / 2**14))
        return self.clipped(x, -(self.most_code + 1) // 2, self.most_code // 2)

    def clipped(self, x, low, high):
        return self.node("Clip", x, float(low), float(high))

    def layer(self, op_type, x, shape, axis, outputs, **attributes):
        weights = self.weight_codes(shape, -self.most_weight, self.most_weight)
        return self.node(op_type, x, weights.astype(np.float32), **attributes)

    def quantised(self, x, like=None):
        if like is not None:
            return x
        most, size = self.most_code, max(float(np.abs(self.values[x]).max()), 1.0)
        multiplier = np.round(self.channels(x, 128, 254)) if self.most_weight < 127 else np.float32(1)
        shift = np.maximum(np.round(math.log2(size * multiplier.max() / most) + self.channels(x, -1, 1)), 0)
        x = self.node("Mul", self.node("Add", x, np.round(self.channels(x, -size / 4, size / 4))), multiplier)
        x = self.node("Floor", self.node("Mul", x, 2.0**-shift))
        return self.clipped(
            x, *self.pick((-most, most), (-most, most), (-(most + 1) // 2, most // 2), (0, most))
        )

    def activated(self, x):
        return self.clipped(self.node("Relu", x), 0, self.most_code)

    def finished(self, x):
        x = self.quantised(x)
        return self.activated(x) if self.chance(0.6) else x

    def output(self, x):
        return self.node("Mul", x, 0.03125) if self.chance(0.2) else x
