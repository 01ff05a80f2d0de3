"""Reads ONNX models into the IR. Nothing else in npucc interprets an ONNX graph."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx

from npucc import ir
from npucc.frontend.assembly import assemble
from npucc.frontend.files import read_model
from npucc.frontend.reader import GraphReader

__all__ = ["load", "read_model"]


def load(source: Path | onnx.ModelProto, *, calibrate: Path | None = None) -> ir.Graph:
    """The model as an integer graph. Raises NpuccError with every node that cannot be compiled exactly."""
    model = read_model(source)
    with np.errstate(all="ignore"):  # infinities and NaN are refused, or saturate, where they matter
        reader = GraphReader(model, str(source) if isinstance(source, Path) else "the model")
        return assemble(reader.builder, *reader.read())
