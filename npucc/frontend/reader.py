"""Walks an ONNX graph node by node. After a refusal it goes on, so that one run lists every offending node."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import onnx

from npucc import ir
from npucc.errors import Diagnostic, NpuccError
from npucc.frontend import layout, ports, protos
from npucc.frontend.builder import Builder, OverBudget
from npucc.frontend.meanings import Line
from npucc.frontend.node import Node
from npucc.frontend.operators import READERS, constants, linear
from npucc.frontend.unsupported import Unsupported, malformed
from npucc.frontend.values import Activation, Constant, Joined, Origin, Value, View

_ROUNDINGS = ("QuantizeLinear", "Floor", "Round")
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_SEE_THE_TABLE = "build the layer from the ops that docs/models.md lists"
_RECURRENT = "replace it with causal convolutions, which --stream runs frame by frame"
_REMEDIES = {
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _RECURRENT),
    **dict.fromkeys(
        ("ArgMax", "ArgMin", "TopK", "LogSoftmax"), "end the model before it, and do this step in C"
    ),
    **dict.fromkeys(("If", "Loop", "Scan"), "export with fixed shapes and without control flow"),
    **dict.fromkeys(
        ("LayerNormalization", "InstanceNormalization", "GroupNormalization"),
        "use BatchNormalization, which folds away",
    ),
    "DynamicQuantizeLinear": "quantise statically, or compile the float model with --calibrate SAMPLES",
}
# How numpy and onnx report shapes, attributes and tensors that contradict each other.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


class GraphReader:
    """`read()` fills the builder and gives the ports. A value that a refused node gave is None."""

    def __init__(self, model: onnx.ModelProto, where: str) -> None:
        self.builder = Builder()
        self._where = where
        self._problems: list[Diagnostic] = []
        self._values: dict[str, Value | None] = {}
        with self._blaming(where):
            self._model = protos.without_functions(model)
            self._opset = protos.opset_of(model)
            self._nodes = protos.live_nodes(self._model.graph)
        self._stop_if_refused()
        self._initializers = {tensor.name: tensor for tensor in self._model.graph.initializer}

    def read(self) -> tuple[list[ir.Port], list[ir.Port]]:
        graph = self._model.graph
        inputs = [
            port for info in graph.input if info.name not in self._initializers for port in self._input(info)
        ]
        with self._blaming(self._where):
            self._check_whole_model()
        for number, node in self._nodes:
            self._read_node(number, node)
        self._stop_if_refused()
        outputs = []
        for info in graph.output:
            with self._blaming(f"output {info.name!r}"):
                self.builder.origin = Origin(str(info.name), "DequantizeLinear", str(info.name))
                value = self._value(info.name)
                assert value is not None
                outputs.append(ports.output_port(self.builder, str(info.name), value))
        self._stop_if_refused()
        return inputs, outputs

    @contextmanager
    def _blaming(self, where: str) -> Iterator[None]:
        try:
            yield
        except (Unsupported, *_MALFORMED) as error:
            problem = error if isinstance(error, Unsupported) else malformed(str(error))
            self._problems.append(Diagnostic(where, problem.cause, problem.remedy))
            if isinstance(error, OverBudget):
                self._stop_if_refused()

    def _stop_if_refused(self) -> None:
        if self._problems:
            raise NpuccError(*self._problems) from None

    def _input(self, info: onnx.ValueInfoProto) -> list[ir.Port]:
        with self._blaming(f"input {info.name!r}"):
            if info.name in self._values:
                raise malformed("it is declared twice")
            self._values[info.name] = None
            value = self._values[info.name] = ports.input_value(
                self.builder, str(info.name), *ports.declared(info)
            )
            return [ir.Port(str(info.name), value.shape, value.tensor)]
        return []

    def _check_whole_model(self) -> None:
        if not self._values or not self._model.graph.output:
            raise Unsupported("it has no inputs or no outputs", "export the model again")
        integer_input = any(isinstance(value, Activation) for value in self._values.values())
        if not integer_input and not any(node.op_type.endswith(_ROUNDINGS) for _, node in self._nodes):
            # One message serves for all its layers. Only the ops that calibration would not mend are added.
            self._nodes = [(number, node) for number, node in self._nodes if not _is_known(node)]
            raise Unsupported(
                "it is a float model, and the device computes in integers",
                "pass --calibrate SAMPLES to quantise it, or export a quantised model",
            )

    def _value(self, name: str) -> Value | None:
        if name not in self._values:
            self._values[name] = None
            if name not in self._initializers:
                raise malformed(f"nothing gives the value {name!r}")
            array = protos.array_of(self._initializers[name])
            self.builder.spend(array.size)
            self._values[name] = Constant(array)
        return self._values[name]

    def _read_node(self, number: int, proto: onnx.NodeProto) -> None:
        op_type = str(proto.op_type)
        origin = Origin(str(proto.name) or f"{op_type}_{number}", op_type, str(proto.output[0]))
        self.builder.origin = origin
        with self._blaming(f"node {origin.name!r} ({op_type})"):
            for name, value in zip(proto.output, self._results(proto, origin), strict=False):
                self._values[name] = self._kept(name, value, origin)
        for name in proto.output:
            if self._problems and name not in self._values:
                self._values[name] = self._stand_in(name, floats=False)

    def _results(self, proto: onnx.NodeProto, origin: Origin) -> list[Value]:
        if not _is_known(proto):
            name = f"{proto.domain}.{origin.op_type}" if proto.domain else origin.op_type
            raise Unsupported(f"{name} is not supported", _REMEDIES.get(origin.op_type, _SEE_THE_TABLE))
        reader = READERS.get((protos.domain_of(proto), origin.op_type))
        inputs = [self._value(name) if name else None for name in proto.input]
        if origin.op_type in _ROUNDINGS and proto.input and inputs[0] is None:
            inputs[0] = self._stand_in(proto.input[0], floats=True)
        if any(name and value is None for name, value in zip(proto.input, inputs, strict=True)):
            if origin.op_type in _WEIGHTED and isinstance(inputs[1], Constant):
                linear.weight_codes(inputs[1])
            return []
        if origin.op_type in constants.FOLDED and all(isinstance(value, Constant | None) for value in inputs):
            reader = constants.fold
        if reader is None:
            raise Unsupported(f"{origin.op_type} is supported only on constants", _SEE_THE_TABLE)
        attributes = protos.attributes_of(proto, self._opset)
        results = reader(Node(self.builder, origin, self._opset, inputs, attributes, len(proto.output)))
        results = results if isinstance(results, list) else [results]
        known = {id(_elements(value)) for value in inputs if isinstance(value, Constant | View)}
        fresh = (_elements(value) for value in results if not isinstance(value, Joined))
        self.builder.spend(sum(array.size for array in fresh if id(array) not in known))
        if any(name in self._read_names for name in proto.output[len(results) :]):
            raise Unsupported("the model uses its second output", "use only its first output")
        return results

    @cached_property
    def _read_names(self) -> set[str]:
        return {name for _, node in self._nodes for name in node.input if name} | {
            output.name for output in self._model.graph.output
        }

    def _kept(self, name: str, value: Value, origin: Origin) -> Value:
        if not isinstance(value, View):
            return value
        if math.prod(value.shape) == 0 and name in self._read_names:
            raise Unsupported("its result has no elements", "remove the node from the model")
        if isinstance(value, Activation) and layout.same_meaning(value.meaning, Line()):
            self.builder.probe(value.tensor, name, value.index)
        return replace(value, origin=replace(origin, value=str(name)))

    def _stand_in(self, name: str, *, floats: bool) -> Value | None:
        """An input in place of a value that was lost to a refusal, from which reading can go on."""
        with suppress(Unsupported, KeyError):
            dtype, shape = ports.declared(self._inferred[name])
            if (dtype.kind == "f" if floats else dtype.itemsize == 1) and name in self._computed:
                return ports.input_value(self.builder, str(name), dtype, shape)
        return None

    @cached_property
    def _computed(self) -> set[str]:
        """The values that depend on the model's inputs."""
        names = {info.name for info in self._model.graph.input} - set(self._initializers)
        for _, node in self._nodes:
            if names.intersection(node.input):
                names.update(node.output)
        return names

    @cached_property
    def _inferred(self) -> dict[str, onnx.ValueInfoProto]:
        with suppress(
            onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError, *_MALFORMED
        ):
            return {
                info.name: info for info in onnx.shape_inference.infer_shapes(self._model).graph.value_info
            }
        return {}


def _is_known(node: onnx.NodeProto) -> bool:
    domain = protos.domain_of(node)
    return (domain, node.op_type) in READERS or (not domain and node.op_type in constants.FOLDED)


def _elements(value: Constant | View) -> ir.Array:
    return value.array if isinstance(value, Constant) else value.index
