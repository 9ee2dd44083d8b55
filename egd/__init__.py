"""Online learning with exponentiated gradient updates."""

from egd._errors import DivergenceError

__version__ = "0.1.0"

__all__ = ["DivergenceError"]
