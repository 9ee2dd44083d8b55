"""Parallel, resumable runs of one function over a grid of settings."""

from egd._sweep.result import SweepResult
from egd._sweep.running import sweep

__all__ = ["SweepResult", "sweep"]
