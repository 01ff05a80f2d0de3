"""Compiles quantised ONNX models for the Cortex-M0+."""
