"""Estimators for river. Needs the ``river`` extra."""

from egd._errors import require

require("river", "river")

from egd.river._linear import EGClassifier, EGRegressor  # noqa: E402
from egd.river._mixture import MixtureRegressor  # noqa: E402

__all__ = ["EGClassifier", "EGRegressor", "MixtureRegressor"]
