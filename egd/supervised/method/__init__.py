"""The supervised default: a Kalman filter with EG's prior, least squares, blends, an understudy."""

from egd.supervised.method.coefficients import Coefficients, merged
from egd.supervised.method.model import Average, Method

__all__ = ["Average", "Coefficients", "Method", "merged"]
