"""How far an export's outputs lie from its source's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from npucc.ir import Array


@dataclass(frozen=True)
class OutputError:
    """Over all elements of all samples, in the source's units."""

    name: str
    largest: float
    rms: float
    spread: float  # the standard deviation of the source's output, for comparison
    correlation: float | None  # None where either output is constant
    same_class: float | None  # the share of samples with the same argmax; None unless the output is a vector


def output_error(name: str, expected: Array, found: Array) -> OutputError:
    is_vector = sum(size > 1 for size in expected.shape[1:]) == 1
    expected, found = (values.reshape(len(values), -1).astype(float) for values in (expected, found))
    varies = np.ptp(expected) and np.ptp(found)
    return OutputError(
        name=name,
        largest=float(np.abs(found - expected).max()),
        rms=float(np.sqrt(np.mean((found - expected) ** 2))),
        spread=float(expected.std()),
        correlation=float(np.corrcoef(expected.ravel(), found.ravel())[0, 1]) if varies else None,
        same_class=float(np.mean(expected.argmax(axis=1) == found.argmax(axis=1))) if is_vector else None,
    )
