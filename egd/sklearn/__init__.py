"""Estimators for scikit-learn. Needs the ``sklearn`` extra."""

from egd._errors import require

require("sklearn", "sklearn")

from egd.sklearn._classifier import EGClassifier  # noqa: E402
from egd.sklearn._regressor import EGRegressor  # noqa: E402
from egd.sklearn._tiles import TileEncoder  # noqa: E402

__all__ = ["EGClassifier", "EGRegressor", "TileEncoder"]
