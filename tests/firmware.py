"""Builds firmware with arm-none-eabi-gcc and runs it under QEMU, a second opinion on our own emulator."""

import shutil
import subprocess

import pytest

needs_gcc = pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs arm-none-eabi-gcc")
needs_qemu = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")),
    reason="needs arm-none-eabi-gcc and qemu-system-arm",
)

# QEMU's micro:bit has a Cortex-M0. It gets the MSPM0G5187's memory sizes.
LINKER_SCRIPT = """
MEMORY { FLASH (rx) : ORIGIN = 0, LENGTH = 128K  SRAM (rw) : ORIGIN = 0x20000000, LENGTH = 32K }
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_start = .; *(.data*) data_end = .; } > SRAM AT > FLASH
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > SRAM
  data_image = LOADADDR(.data);
  stack_top = ORIGIN(SRAM) + LENGTH(SRAM);
}
"""

BOARD_H = """
#include <stdint.h>
void board_print(const char *text);
void board_print_int(int32_t value); /* and a space */
"""

BOARD_C = """
#include <string.h>
#include "board.h"

enum { SYS_WRITE0 = 0x04, SYS_EXIT_EXTENDED = 0x20, APPLICATION_EXIT = 0x20026, HARD_FAULT_STATUS = 99 };
extern char data_start[], data_end[], data_image[], bss_start[], bss_end[], stack_top[];
int main(void);

static void semihost(int operation, const void *argument) {
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static void quit(int status) {
    const int32_t reason[] = {APPLICATION_EXIT, status};
    semihost(SYS_EXIT_EXTENDED, reason);
}

void board_print(const char *text) { semihost(SYS_WRITE0, text); }

void board_print_int(int32_t value) {
    char text[13] = {[11] = ' '}, *digit = text + 11;
    uint32_t rest = value < 0 ? -(uint32_t)value : (uint32_t)value;
    do *--digit = '0' + rest % 10; while (rest /= 10);
    if (value < 0) *--digit = '-';
    board_print(digit);
}

void reset(void) {
    memcpy(data_start, data_image, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    quit(main());
}

static void hard_fault(void) { quit(HARD_FAULT_STATUS); }

__attribute__((section(".vectors"), used))
static const struct { void *stack; void (*handlers[3])(void); } vectors = {
    stack_top, {reset, hard_fault, hard_fault}};
"""


def run_on_qemu(folder, sources, *arguments):
    """What `main` printed. It must return 0, and building must give no warning.

    `sources` maps names to text, and may include "board.h". `arguments` go to gcc: archives, -I, more files.
    """
    files = {"board.h": BOARD_H, "board.c": BOARD_C, "board.ld": LINKER_SCRIPT, **sources}
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    gcc = (
        "arm-none-eabi-gcc -mcpu=cortex-m0plus -mthumb -Os -Wall -Wextra -ffunction-sections -fdata-sections"
    )
    link = "-nostartfiles -T board.ld -Wl,--gc-sections -o firmware.elf"
    units = [name for name in files if name.endswith((".c", ".S"))]
    assert _run(folder, *gcc.split(), *link.split(), *units, *arguments, "-lm").stderr == ""
    qemu = (
        "qemu-system-arm -M microbit -global nrf51-soc.sram-size=32768 -display none -monitor none "
        "-serial none -chardev stdio,id=out -semihosting-config enable=on,target=native,chardev=out "
        "-kernel firmware.elf"
    )
    return _run(folder, *qemu.split()).stdout


def _run(folder, *command):
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=120
    )
    assert done.returncode == 0, f"{command[0]} gave status {done.returncode}\n{done.stdout}{done.stderr}"
    return done
