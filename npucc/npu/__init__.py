"""TI's NPU: its rules, the graph form that it offloads, and its compiler."""

from npucc.npu.checker import check
from npucc.npu.verdicts import Finding, LayerVerdict, MacShare, NpuReport

__all__ = ["Finding", "LayerVerdict", "MacShare", "NpuReport", "check"]
