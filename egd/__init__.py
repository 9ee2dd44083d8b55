"""Online learning with exponentiated gradient updates."""

from egd._errors import DivergenceError
from egd._sweep import SweepResult, sweep

__version__ = "0.1.0"

__all__ = ["DivergenceError", "SweepResult", "sweep"]
