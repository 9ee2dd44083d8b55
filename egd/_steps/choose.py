"""The one place that picks a step-size method for an updater, and checks that the rule fits it."""

from egd._steps.td.auto import AutoRate
from egd._steps.td.base import TDMethod
from egd._steps.td.fixed import FixedRate
from egd._updaters.base import Updater
from egd._updaters.rule import Rule
from egd._updaters.step_size import Relative

_TD: dict[str, type[TDMethod]] = {"auto": AutoRate}


def adapts(updater: Updater) -> bool:
    """Say whether an updater names a method, as opposed to giving a number or a `Relative`."""
    return isinstance(updater, Updater) and isinstance(updater._step_size(), str)


def require(updater: Updater, rule: Rule, purpose: str, *methods: str) -> None:
    """Raise if a rule leaves one of these methods as `Rule` has it."""
    missing = [name for name in methods if not _writes(rule, name)]
    if missing:
        raise TypeError(
            f"{updater!r} cannot be used for {purpose}: its rule, {type(rule).__name__}, "
            f"does not implement {' or '.join(missing)}"
        )


def _writes(rule: Rule, name: str) -> bool:
    return getattr(type(rule), name, None) is not getattr(Rule, name, None)


def td_method(updater: Updater, rule: Rule, per_weight: bool) -> type[TDMethod]:
    """Return a TD learner's kind of method, or raise if it has none for this updater and rule."""
    step_size = updater._step_size()
    if isinstance(step_size, str) and step_size not in _TD:
        raise ValueError(
            f"step_size={step_size!r} is for supervised learners: in TD learning, use a number, "
            f"a Relative or {' or '.join(map(repr, _TD))}"
        )
    if isinstance(step_size, str | Relative):
        require(updater, rule, f"step_size={step_size!r}", "slope")
    if rule.geometry().adapts_magnitude:
        require(updater, rule, "magnitude='auto'", "set_unit" if per_weight else "set_magnitude")
    if _writes(rule, "can_defer"):
        require(updater, rule, "lazy traces", "move", "value_after")
    return _TD[step_size] if isinstance(step_size, str) else FixedRate
