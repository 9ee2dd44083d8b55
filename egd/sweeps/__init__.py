"""Parallel, resumable runs of one function over a grid of settings."""

from egd.sweeps.result import SweepResult
from egd.sweeps.running import sweep

__all__ = ["SweepResult", "sweep"]
