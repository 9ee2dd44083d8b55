"""The one place that picks a step-size method for an updater."""

from typing import Any

from egd._steps.td.auto import AutoRate
from egd._steps.td.fixed import FixedRate
from egd._updaters.base import Updater
from egd._updaters.rule import Rule

_TD = {"auto": AutoRate}


def adapts(updater: Updater) -> bool:
    """Say whether an updater names a method, as opposed to giving a number or a `Relative`."""
    return isinstance(updater, Updater) and isinstance(updater._step_size(), str)


def td_method(updater: Updater, rule: Rule, n_predictions: int, n_weights: int) -> Any:
    """Return a fresh method for a TD learner."""
    name = updater._step_size()
    if not isinstance(name, str):
        return FixedRate.of(rule.geometry(), updater)
    return _TD[name].of(rule.geometry(), n_predictions, n_weights)
