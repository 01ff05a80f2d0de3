"""Fills in a report from a measured library, or from what TI's compiler said."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from npucc import ir, npu
from npucc.codegen.kernel import Kernel
from npucc.library import Library, Streamed, io_bytes
from npucc.report.budgets import with_budgets
from npucc.report.model import Buffer, Layer, Memory, Report, Streaming
from npucc.settings import Settings
from npucc.version import VERSION


def describe_library(model: str, loaded: ir.Graph, library: Library, settings: Settings) -> Report:
    """`loaded` is the graph as the front end read it, which is what the NPU's rules apply to."""
    program, use, image = library.program, library.use, library.use.image
    report = _common(model, loaded, program.graph, settings, image.flash_bytes, use.ram_bytes)
    code, helpers = image.section_bytes(".code"), image.section_bytes(".helpers")
    memory = Memory(
        code=code,
        constants=image.flash_bytes - code - helpers,
        helpers=helpers,
        arena=program.arena_bytes,
        arena_lower_bound=program.arena_lower_bound,
        other_static=max(0, image.static_ram_bytes - program.arena_bytes),
        stack=use.stack_bytes,
    )
    report = replace(
        report,
        options=report.options | {"toolchain": library.toolchain},
        cycles=use.cycles,
        latency_ms=settings.target.milliseconds(use.cycles),
        memory=memory,
        layers=_layers(library, report.npu),
        regions=program.regions,
        stream=_streaming(library.streamed, program.state_bytes) if library.streamed else None,
    )
    return with_budgets(report, settings, library.flash_needed, library.ram_needed)


def describe_nnc(
    model: str, loaded: ir.Graph, graph: ir.Graph, result: npu.NncResult, settings: Settings
) -> Report:
    report = _common(model, loaded, graph, settings, result.flash_bytes, result.ram_bytes)
    report = replace(report, io_bytes=result.io_bytes, nnc=result)
    return with_budgets(report, settings, result.flash_bytes, result.ram_bytes + result.io_bytes)


def _common(
    model: str, loaded: ir.Graph, graph: ir.Graph, settings: Settings, flash: int, ram: int
) -> Report:
    return Report(
        npucc=VERSION,
        model=model,
        device=settings.target,
        options={name: getattr(settings, name) for name in ("io", "backend", "optimize", "name")},
        flash_bytes=flash,
        ram_bytes=ram,
        io_bytes=io_bytes(graph),
        macs=sum(op.macs for op in loaded.ops),
        inputs=tuple(map(_buffer, graph.inputs)),
        outputs=tuple(map(_buffer, graph.outputs)),
        warnings=graph.warnings,
        npu=npu.check(loaded) if settings.target.has_npu else None,
    )


def _buffer(port: ir.Port) -> Buffer:
    return Buffer(port.name, port.shape, port.tensor.dtype, port.tensor.nbytes)


def _layers(library: Library, verdicts: npu.NpuReport | None) -> tuple[Layer, ...]:
    cycles: Counter[Kernel] = Counter()
    for call in library.timed.layer_calls:
        cycles[call.kernel] += call.cycles
    verdict = {layer.name: layer.verdict for layer in verdicts.layers} if verdicts else {}
    return tuple(
        Layer(
            name=(op := kernel.layer.op).name,
            kind=op.kind,
            shape=tuple(op.output.shape),
            macs=op.macs,
            method=kernel.method,
            cycles=cycles[kernel],
            share=round(cycles[kernel] / library.use.cycles, 4),
            weight_bytes=int(kernel.constant_bytes),
            flash_estimate=int(kernel.flash),
            live_bytes=live,
            folded=op.folded,
            npu=verdict.get(op.name),
        )
        for kernel, live in zip(library.program.kernels, library.program.live_bytes, strict=True)
    )


def _streaming(streamed: Streamed, state_bytes: int) -> Streaming:
    stream, use = streamed.stream, streamed.use
    return Streaming(
        stream.axis, stream.hop, use.image.flash_bytes, use.ram_bytes, use.io_bytes, state_bytes, use.cycles
    )
