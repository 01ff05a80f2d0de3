"""The exact forms of `codegen.requant` as TVM expressions."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import tirx

from npucc import ir
from npucc.codegen import requant as rq
from npucc.codegen.tvm.function import Function, call
from npucc.codegen.tvm.lowering import Expr


def requantize(function: Function, requant: ir.Requant, operands: Sequence[Expr], channel: Expr) -> Expr:
    """The output code, in the output's type, for a sum's operands or for one accumulator."""
    forms = function.plan.forms
    assert forms is not None

    def field(name: str) -> Expr:
        return function.constant(name, channel)

    def dot(name: str, start: Expr) -> Expr:
        """Wraps around, as the forms expect."""
        for i, operand in enumerate(operands):
            factor = field(f"{name}_{i}")
            is_plain = _is(factor, 1) and name == "gain"
            start = (
                start + operand
                if is_plain
                else start
                if _is(factor, 0)
                else call("mac", start, operand, factor)
            )
        return start

    def clamp(code: Expr) -> Expr:
        return call("clamp", code, requant.low, requant.high)

    def wide(name: str, *arguments: Expr) -> Expr:
        # Only the array's name matters here; `records + n` is pointer arithmetic once it is printed.
        words = function.plan.constants["records"].shape[1]
        return call(name, *arguments, function.variable("records") + field("record") * words)

    a = dot("gain", 0) if forms.gains else operands[0]
    match forms.kind:
        case rq.Shift:
            code = clamp(_shifted(a + field("bias"), field("shift")))
        case rq.ShiftEven:
            rounded = call("shift_even", a + field("bias"), field("shift"), field("parity"))
            code = clamp(rounded + field("zero_point"))
        case rq.Split:
            line = map(field, ("span", "high", "low", "addend"))
            code = call("split", a + field("bias"), *line, requant.low, requant.high)
            if forms.wide:
                code = tirx.Select(field("record") < 0, code, wide("wide_code", a))
        case rq.Linear:
            t = dot("coarse", field(f"coarse_{len(operands)}"))
            fine = _shifted(dot("fine", field(f"fine_{len(operands)}")), field("fine_shift"))
            t = t if _is(fine, 0) else call("mac", t, fine, 1)
            shift, parity = field("shift"), field("parity")
            rounded = _shifted(t, shift) if _is(parity, 0) else call("floor_even", t, shift, parity)
            code = clamp(rounded + field("zero_point"))
        case rq.Wide:
            code = wide("wide_code", a)
        case _:
            code = wide("wide_sum_code", *operands)
    return code.astype(function.output.dtype)


def _is(value: Expr, number: int) -> bool:
    return isinstance(value, int) and value == number


def _shifted(value: Expr, shift: Expr) -> Expr:
    return value if _is(shift, 0) else value >> shift
