"""The library's source files, from its plans."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from npucc import ir
from npucc.codegen.c_text import constant_array, layer_comment, render, runtime_text
from npucc.codegen.calls import Statement, kernels_of, rolled, statement
from npucc.codegen.header import field_names, interface_files
from npucc.codegen.kernel import Kernel
from npucc.codegen.push import Push, push_statements, push_values
from npucc.codegen.views import View
from npucc.memory.network import Store
from npucc.memory.plan import Plan
from npucc.options import Goal

_RUNTIME_OF = {"move_down": "move_down.c", "move_up": "move_up.c", "remember": "ring.c"}


class Run(NamedTuple):
    """The plan of the run function, with what it was made from."""

    graph: ir.Graph
    views: Mapping[ir.Tensor, View]
    plan: Plan


def library_files(run: Run, push: Push | None, goal: Goal) -> dict[str, str]:
    graph, prefix, plans = run.graph, f"tvmgen_{goal.name}", [run.plan, *([push.plan] if push else [])]
    kernels = [kernel for plan in plans for kernel in kernels_of(plan)]
    constants = {op.output: op for op in graph.ops if isinstance(op, ir.Constant)}
    tensor_names, declarations = _tensor_names(graph, list(constants), prefix)

    def store_names(views: Mapping[ir.Tensor, View]) -> dict[Store | None, str]:
        return {None: "arena"} | {views[t].store: name for t, name in tensor_names.items() if t in views}

    def declared(statements: Iterable[Statement]) -> list[str]:
        used = {base for call in statements for base in call.bases}
        return [line for name, line in declarations.items() if name in used]

    names = store_names(run.views)
    calls = [call for step in run.plan.steps if (call := statement(run.plan, step, names))]
    functions, stream = {call.function for call in calls}, None
    if push:
        upkeep, body = push_statements(push, store_names(push.views) | {push.frames: "window"})
        functions |= {"move_down", *(call.function for call in body)}
        stream = push_values(push) | {
            "declarations": declared(body),
            "upkeep": rolled(upkeep),
            "body": rolled(body),
        }

    definitions = [runtime_text(file) for function, file in _RUNTIME_OF.items() if function in functions]
    for tensor, op in constants.items():
        definitions.append(constant_array(f"{tensor_names[tensor]}_values", op.values.astype(tensor.dtype)))
    layers = [
        {"comment": layer_comment(k.layer.op), "symbol": k.layer.symbol, "inputs": len(k.layer.inputs)}
        for k in kernels
    ]
    files = interface_files(graph, goal.name, goal.stream)
    files[f"{prefix}_model.c"] = render(
        "model.c.j2",
        prefix=prefix,
        layers=layers,
        arena_bytes=max(plan.arena_bytes for plan in plans),
        definitions=definitions,
        run=[*declared(calls), *rolled(calls)],
        stream=stream,
    )
    return files | kernel_files(prefix, kernels)


def kernel_files(prefix: str, kernels: Sequence[Kernel]) -> dict[str, str]:
    files, sources = {}, dict.fromkeys(source for kernel in kernels for source in kernel.sources())
    for language, suffix in (("c", "c"), ("asm", "S")):
        if pieces := [source.text.strip() for source in sources if source.language == language]:
            files[f"{prefix}_kernels.{suffix}"] = render(f"kernels.{suffix}.j2", pieces=pieces)
    return files


def _tensor_names(
    graph: ir.Graph, constants: Sequence[ir.Tensor], prefix: str
) -> tuple[dict[ir.Tensor, str], dict[str, str]]:
    """The local pointer to each tensor outside the arena, and each pointer's declaration."""
    names, declarations = {}, {"arena": f"uint8_t *const arena = {prefix}_arena;"}
    input_fields, output_fields = field_names(graph)
    for ports, fields, side in (
        (graph.inputs, input_fields, "input"),
        (graph.outputs, output_fields, "output"),
    ):
        for number, (port, field) in enumerate(zip(ports, fields, strict=True)):
            name = names[port.tensor] = f"{side}{number}"
            declarations[name] = f"{'const ' * (side == 'input')}uint8_t *const {name} = {side}s->{field};"
    for number, tensor in enumerate(constants):
        name = names[tensor] = f"constant{number}"
        declarations[name] = f"const uint8_t *const {name} = (const uint8_t *){name}_values;"
    return names, declarations
