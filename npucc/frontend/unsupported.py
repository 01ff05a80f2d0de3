"""The front end's own error. The reader turns it into a diagnostic that names the node."""

from __future__ import annotations


class Unsupported(Exception):
    """Why the node being read cannot be compiled exactly, and what its author can do about it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy


def malformed(cause: str) -> Unsupported:
    """The node breaks ONNX's own rules."""
    return Unsupported(f"it is not valid ONNX: {cause}", "export the model again")


def unquantised(cause: str) -> Unsupported:
    """The node would need floating point at run time."""
    return Unsupported(
        cause, "quantise this layer's input and weights, or compile the float model with --calibrate SAMPLES"
    )
