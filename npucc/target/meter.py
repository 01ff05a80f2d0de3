"""Attaches meter.c to a Unicorn engine."""

from __future__ import annotations

import ctypes
import functools
from enum import IntEnum
from importlib.resources import files

import unicorn
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

from npucc.target.host import load_native

READ, WRITE, WATCH = 1, 2, 4


class Status(IntEnum):
    RUNNING = 0
    WATCHED = 1
    BAD_INSTRUCTION = 2
    BAD_READ = 3
    BAD_WRITE = 4
    UNDER_STACK = 5
    BAD_STACK = 6
    TOO_LONG = 7


class MeterMemory(ctypes.Structure):
    _fields_ = (
        ("base", ctypes.c_uint32),
        ("size", ctypes.c_uint32),
        ("bytes", ctypes.c_void_p),
        ("rights", ctypes.c_void_p),
    )


class Meter(ctypes.Structure):
    _fields_ = (
        ("stop", ctypes.c_void_p),
        ("read_register", ctypes.c_void_p),
        ("flash", MeterMemory),
        ("sram", MeterMemory),
        ("cycles", ctypes.c_uint64),
        ("cycle_limit", ctypes.c_uint64),
        ("sp_register", ctypes.c_uint32),
        ("wait_states", ctypes.c_uint32),
        ("stack_bottom", ctypes.c_uint32),
        ("stack_top", ctypes.c_uint32),
        ("stack_lowest", ctypes.c_uint32),
        ("next_address", ctypes.c_uint32),
        ("after_conditional", ctypes.c_uint32),
        ("resuming", ctypes.c_uint32),
        ("status", ctypes.c_uint32),
        ("block", ctypes.c_uint32),
        ("address", ctypes.c_uint32),
    )

    def attach(self, cpu: unicorn.Uc) -> None:
        """Unicorn's Python face takes only Python hooks, so this uses the C API beneath it."""
        self.stop = ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p)
        self.read_register = ctypes.cast(uclib.uc_reg_read, ctypes.c_void_p)
        self.sp_register = arm_const.UC_ARM_REG_SP
        for event, hook in (
            (unicorn.UC_HOOK_BLOCK, _hooks().on_block),
            (unicorn.UC_HOOK_MEM_READ, _hooks().on_read),
            (unicorn.UC_HOOK_MEM_WRITE, _hooks().on_write),
        ):
            handle, everywhere = ctypes.c_size_t(), (1, 0)
            status = uclib.uc_hook_add(
                cpu._uch, ctypes.byref(handle), event, hook, ctypes.byref(self), *everywhere
            )
            if status != unicorn.UC_ERR_OK:
                raise unicorn.UcError(status)


@functools.cache
def _hooks() -> ctypes.CDLL:
    return load_native({"meter.c": (files(__package__) / "meter.c").read_text(encoding="utf-8")})
