"""Random valid models in each dialect. A model is a plain function of its seed."""

import numpy as np
from onnx import helper

from tests.onnx_graphs import layers
from tests.onnx_graphs.dialects import FakeQuantised, OperatorForm, Qdq, Ti, random_input

DIALECTS = {"qdq": Qdq, "fake-quantised": FakeQuantised, "operator": OperatorForm, "ti": Ti}


def random_model(seed, dialect=None, largest=7):
    """One to five layers. `largest` bounds the input's sides and most layers' channels.

    The dialects take turns by seed unless one is named.
    """
    make = DIALECTS[dialect or list(DIALECTS)[seed % len(DIALECTS)]](np.random.default_rng(seed))
    make.largest = largest
    sides = [make.between(1, largest) for _ in range(3)]
    shape = make.pick(
        [1, *sides],
        [1, *sides],
        [1, sides[0], 2 * sides[1], 1],
        [1, sides[0], 3 * sides[1]],
        [1, 3 * sides[0]],
    )
    make.signals = [make.start(shape)]
    for _ in range(make.between(1, 5)):
        x = make.signals[-1]
        if make.values[x].size <= 2 * largest**3:
            make.signals.append(make.pick(*layers.choices(make, x))(make, x))
    outputs = [make.signals[-1]]
    if not isinstance(make, Ti) and make.chance(0.2):
        outputs = [layers.last_layer(make, outputs[0])]
    if make.chance(0.15):
        outputs.append(make.pick(*make.signals))
    return make.model(*dict.fromkeys(map(make.output, outputs)))


def random_inputs(model, seed=0, count=2):
    """For each of the model's inputs, `count` samples in the file's own type: (count, *shape)."""
    rng, weights = np.random.default_rng(seed), {tensor.name for tensor in model.graph.initializer}
    kinds = [info.type.tensor_type for info in model.graph.input if info.name not in weights]
    return [
        random_input(
            rng,
            [count, *(dim.dim_value or 1 for dim in kind.shape.dim)],
            helper.tensor_dtype_to_np_dtype(kind.elem_type),
        )
        for kind in kinds
    ]
