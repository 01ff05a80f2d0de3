"""Rough costs of TVM's kernels on a Cortex-M0+, from runs of Clang's -Os code on the emulator."""

from __future__ import annotations

from collections.abc import Callable

from npucc import ir
from npucc.codegen import requant as rq
from npucc.codegen.portable_conv import is_padded
from npucc.codegen.tvm.plan import Plan

_CALL_CYCLES = 40
_REQUANT_CYCLES = {rq.Shift: 12, rq.ShiftEven: 18, rq.Split: 22, rq.Linear: 18, rq.Wide: 300, rq.WideSum: 560}
_FLOAT_STEP_CYCLES = {"+": 90, "*": 130, "/": 400}


def cycles(plan: Plan) -> Callable[[int], float]:
    op = plan.layer.op
    outputs = op.output.shape.columns * op.output.shape.channels
    if plan.sums is None:
        row_cycles = outputs * _cycles_per_output(plan)
        return lambda rows: _CALL_CYCLES + rows * row_cycles
    all_rows = op.inputs[0].shape.rows
    row_cycles = outputs * _cycles_per_output(plan) / all_rows
    return lambda rows: _CALL_CYCLES + outputs * 20 + rows * row_cycles


def _cycles_per_output(plan: Plan) -> float:
    op = plan.layer.op
    work: float = 12 + 5 * len(op.inputs[1:2])
    if plan.forms:
        wide_share = len(plan.forms.wide) / len(plan.forms.channels)
        work += (1 - wide_share) * _REQUANT_CYCLES[plan.forms.kind] + wide_share * _REQUANT_CYCLES[rq.Wide]
    work += 7 * sum(map(plan.varies, plan.constants))
    match op:
        case ir.Conv():
            work += op.weights[0].size * (16 if plan.weights and plan.weights.lanes > 1 else 13)
            work += 12 * op.window.taps
        case ir.MaxPool() | ir.SumPool():
            work += op.window.taps * (10 if is_padded(op) else 7)
        case ir.Softmax():
            work += 300
        case ir.Quantize() | ir.Dequantize():
            work += 50 + sum(_FLOAT_STEP_CYCLES[step.operator] for step in op.steps)
    return work


def code_bytes(plan: Plan) -> int:
    op = plan.layer.op
    size = 40 * len(op.inputs) + 12 * sum(map(plan.varies, plan.constants)) + (50 if plan.forms else 0)
    if isinstance(op, ir.Conv | ir.MaxPool | ir.SumPool):
        size += 200 if is_padded(op) else 90
    return size + (120 if isinstance(op, ir.Softmax) else 0)


def stack_bytes(plan: Plan) -> int:
    op = plan.layer.op
    calls_helpers = len(plan.runtime) > 1
    return (104 if isinstance(op, ir.Conv | ir.MaxPool | ir.SumPool) else 56) + (96 if calls_helpers else 0)
