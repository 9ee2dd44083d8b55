"""Combining forecasts: a weighted mean of experts, whose shares are learned online."""

from egd.mixture.mixture import Mixture
from egd.mixture.report import MixtureReport

__all__ = ["Mixture", "MixtureReport"]
