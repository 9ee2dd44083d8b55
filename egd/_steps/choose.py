"""The one place that picks a step-size method for an updater, and checks that the rule fits it."""

from egd._steps.supervised.adagrad import Adagrad
from egd._steps.supervised.base import StepMethod, Task
from egd._steps.supervised.committee import AveragedTracker, Committee
from egd._steps.supervised.fixed import FixedStep
from egd._steps.supervised.normalized import NormalizedStep
from egd._steps.td.auto import AutoRate
from egd._steps.td.base import TDMethod
from egd._steps.td.fixed import FixedRate
from egd._updaters.base import BuiltIn, Updater
from egd._updaters.rule import Rule
from egd._updaters.step_size import NAMES

_TD: dict[str, type[TDMethod]] = {"auto": AutoRate}
_SUPERVISED: dict[str, type[StepMethod]] = {"auto": Committee, "adagrad": Adagrad}
NAMES.extend([_SUPERVISED, _TD])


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


def supervised_method(updater: Updater, rule: Rule, task: Task) -> type[StepMethod]:
    """Return a supervised learner's kind of method, or raise if the rule does not fit it."""
    step_size = updater._step_size()
    if isinstance(step_size, str) and step_size not in _SUPERVISED:
        raise ValueError(f"step_size={step_size!r} is for TD learning only")
    kind = _SUPERVISED[step_size] if isinstance(step_size, str) else FixedStep
    if kind in (Committee, Adagrad):
        if rule.geometry().total:
            kind = NormalizedStep
        elif task.is_network:  # its weights cannot be mixed
            kind = Adagrad
        elif task.average and kind is Adagrad:
            kind = AveragedTracker
    needs = {"slope", *kind.needs} if isinstance(updater, BuiltIn) else set()
    require(updater, rule, f"step_size={step_size!r}", *sorted(needs))
    if task.l1 or task.l2:
        require(updater, rule, "a penalty", "overwrite", "slope", "shrunk")
    return kind


def td_method(updater: Updater, rule: Rule, per_weight: bool) -> type[TDMethod]:
    """Return a TD learner's kind of method, or raise if it has none for this updater and rule."""
    step_size = updater._step_size()
    if isinstance(step_size, str) and step_size not in _TD:
        raise ValueError(
            f"step_size={step_size!r} is for supervised learners: in TD learning, use a number, "
            f"a Relative or {' or '.join(map(repr, _TD))}"
        )
    if isinstance(updater, BuiltIn):
        require(updater, rule, f"step_size={step_size!r}", "slope")
    if isinstance(step_size, str) and rule.geometry().free:
        require(updater, rule, f"step_size={step_size!r}", "overwrite")
    if rule.geometry().adapts_magnitude:
        require(updater, rule, "magnitude='auto'", "set_unit" if per_weight else "set_magnitude")
    if _writes(rule, "can_defer"):
        require(updater, rule, "lazy traces", "move", "value_after")
    return _TD[step_size] if isinstance(step_size, str) else FixedRate
