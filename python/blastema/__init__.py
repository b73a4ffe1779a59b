"""Compiles physiological models for CPU vectors and GPUs, with the same bits on every device."""

from ._native import VERSION

__version__ = VERSION
