"""The whole compile: read, generate, build, measure, check, write."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from npucc import frontend, ir, npu, passes
from npucc.conformance import Progress, check_library, quiet
from npucc.errors import NpuccError, refusal
from npucc.fitting import fit
from npucc.report.budgets import require_fit
from npucc.report.describe import describe_library, describe_nnc
from npucc.report.model import Report
from npucc.settings import Settings
from npucc.storage import read_json, write_files

Model = str | os.PathLike[str] | onnx.ModelProto
REPORT_FILE = "report.json"


@dataclass(frozen=True)
class Build:
    """`files` are model.a, its header and sources, and report.json, by name."""

    report: Report
    files: Mapping[str, bytes]

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Replaces an earlier build's files, and no others. A build that does not fit is refused."""
        require_fit(self.report)
        write_files(Path(folder), self.files, lambda: _files_of_earlier_build(Path(folder)))


def build(model: Model, settings: Settings, *, verify: bool = True, progress: Progress = quiet) -> Build:
    """Gives a build that is over a budget too, unchecked: see `report.fits`."""
    progress("Reading the model", 0, 3)
    loaded = load_graph(model, settings)
    graph = at_interface(loaded, settings)
    progress("Generating code", 1, 3)
    if settings.backend == "ti-nnc":
        made = _compile_for_npu(loaded, settings)
        report, files = describe_nnc(model_name(model), loaded, graph, made.result, settings), made.files
    else:
        library = fit(graph, settings)
        report = describe_library(model_name(model), loaded, library, settings)
        if verify and report.fits:
            report = replace(report, verified_samples=check_library(library, graph, progress))
        files = {"model.a": library.archive} | {
            name: text.encode() for name, text in library.program.files.items()
        }
    report = replace(report, files=(REPORT_FILE, *files))
    return Build(report, {REPORT_FILE: report.to_json().encode(), **files})


def load_graph(model: Model, settings: Settings) -> ir.Graph:
    """The graph as the front end reads it, with integer ports."""
    calibration = None if settings.calibrate is None else Path(settings.calibrate)
    return frontend.load(_source(model), calibrate=calibration)


def read_model(model: Model) -> onnx.ModelProto:
    """With its external data inside it."""
    return frontend.read_model(_source(model))


def at_interface(loaded: ir.Graph, settings: Settings) -> ir.Graph:
    """The graph with the ports that the library will have."""
    return passes.float_io(loaded) if settings.io == "float" else loaded


def model_name(model: Model) -> str:
    """Without its folder, so that a report is the same wherever it is made."""
    return (model.graph.name or "model") if isinstance(model, onnx.ModelProto) else Path(model).name


def _source(model: Model) -> Path | onnx.ModelProto:
    return model if isinstance(model, onnx.ModelProto) else Path(model)


def _compile_for_npu(loaded: ir.Graph, settings: Settings) -> npu.NncBuild:
    if not settings.target.has_npu:
        raise refusal(
            settings.target.name, "it has no NPU", "leave out --backend ti-nnc, or choose another device"
        )
    for option, value in (("--max-latency", settings.max_latency), ("--stream", settings.stream)):
        if value is not None:
            raise refusal(option, "it cannot be had with TI's compiler", "leave it out, or use --backend cpu")
    return npu.compile_with_nnc(loaded, name=settings.name, io=settings.io, small=settings.optimize == "size")


def _files_of_earlier_build(folder: Path) -> list[str]:
    try:
        report = read_json(folder / REPORT_FILE)
        return [REPORT_FILE, *map(str, report["files"])] if "npucc" in report else []
    except (NpuccError, KeyError, TypeError):
        return []
