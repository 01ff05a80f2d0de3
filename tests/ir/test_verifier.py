from dataclasses import replace

import numpy as np
import pytest

from npucc import frontend, ir
from npucc.ir.verifier import InvalidGraph, verify
from tests.onnx_graphs import Maker


@pytest.fixture(scope="module")
def graph():
    """One op of most kinds."""
    make = Maker()
    x = make.qdq(make.node("Conv", make.qdq(make.input([1, 2, 5, 4])), make.weights(3, 2, 2, 2)), 0.2)
    x = make.node("MaxPool", x, kernel_shape=[2, 2])
    y = make.qdq(make.node("Conv", x, make.weights(3, 3, 1, 1)), 0.2)
    y = make.qdq(make.node("Add", y, make.qdq(make.node("Tanh", x), 0.01)), 0.3)
    y = make.qdq(make.node("Concat", y, y, axis=1), 0.3)
    y = make.qdq(make.node("AveragePool", y, kernel_shape=[2, 2], pads=[1, 0, 0, 0]), 0.2)
    return frontend.load(make.model(make.qdq(make.node("Softmax", y, axis=1), 2.0**-8, -128)))


def reshaped(op, **sizes):
    return {"output": replace(op.output, shape=op.output.shape._replace(**sizes))}


FAULTS = [
    ("conv", lambda op: {"weights": op.weights[:, :1]}, "weights must have the shape"),
    ("conv", lambda op: {"weights": op.weights << 23}, "sums must fit 32 bits"),
    ("conv", lambda op: {"groups": 2}, "groups must divide"),
    (
        "conv",
        lambda op: {"requant": replace(op.requant, scale=op.requant.scale[1:])},
        "a scale and an offset",
    ),
    ("conv", lambda op: {"requant": replace(op.requant, high=128)}, "hold its clamp"),
    ("conv", lambda op: {"window": replace(op.window, pad=(-1, 0))}, "must not be negative"),
    ("conv", lambda op: {"inputs": op.inputs * 2}, "must have 1 input"),
    ("conv", lambda op: {"inputs": (op.output,)}, "before it is written"),
    ("conv", lambda op: {"output": replace(op.output, dtype="uint8")}, "range must fit uint8"),
    ("conv", lambda op: {"output": replace(op.output, dtype="float32")}, "only a Dequantize"),
    ("conv", lambda op: {"output": op.inputs[0]}, "several tensors are named"),
    ("maxpool", lambda op: reshaped(op, rows=9), "all padding"),
    ("maxpool", lambda op: {"output": replace(op.output, low=0)}, "hold its inputs'"),
    ("lookup", lambda op: {"table": op.table[:, 1:]}, "cover its input's range"),
    ("lookup", lambda op: {"table": op.table * 2}, "hold its table"),
    ("add", lambda op: reshaped(op, rows=9), "must broadcast"),
    ("concat", lambda op: {"axis": 0}, "must tile"),
    ("sumpool", lambda op: {"boost": op.boost * 0}, "positive boost"),
    ("softmax", lambda op: {"table": op.table // 2}, "Q28"),
    ("rearrange", lambda op: {"index": op.index + 1}, "stay in its input"),
    ("rearrange", lambda op: {"index": op.index - 1, "fill": 300}, "hold its fill"),
]


@pytest.mark.parametrize(("kind", "fault", "words"), FAULTS)
def test_a_faulty_op_is_found(graph, kind, fault, words):
    verify(graph)
    victim = next(op for op in graph.ops if op.kind == kind)
    ops = tuple(replace(op, **fault(op)) if op is victim else op for op in graph.ops)
    with pytest.raises(InvalidGraph, match=words):
        verify(replace(graph, ops=ops))


def test_faulty_ports_are_found(graph):
    (source,), (result,) = graph.inputs, graph.outputs
    steps = (ir.FloatStep("*", np.ones((7, 1, 1), np.float32)),)
    for port, words in [
        (replace(result, shape=(1, 2)), "size of its shape"),
        (replace(result, tensor=source.tensor), "several ports' tensors"),
        (replace(result, tensor=replace(result.tensor, name="other")), "an op must write its tensor"),
        (replace(result, conversion=replace(result.conversion, steps=steps)), "float32 and broadcast"),
    ]:
        with pytest.raises(InvalidGraph, match=words):
            verify(replace(graph, outputs=(port,)))
