"""Samples for a model's inputs, from .npy, .npz or CSV files or from arrays."""

from npucc.samples.reader import Samples, SampleSource, read_labels, read_samples

__all__ = ["SampleSource", "Samples", "read_labels", "read_samples"]
