"""Turns sources into machine code and runs it: on an emulated Cortex-M0+, or on this machine."""
