"""Race contenders side by side, and report ratios against their targets."""

import gc
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import egd

OURS = ("GD", "EG", "GD auto", "EG auto")


class Contender(NamedTuple):
    """``make()`` builds a learner, and ``run(learner)``, which is timed, returns its steps.

    ``error(learner)`` is then the loss left, as a share of that of a learner that did nothing.
    """

    make: Callable[[], Any]
    run: Callable[[Any], int]
    error: Callable[[Any], float] | None = None


def updaters(gd_step: float, eg_step: float, magnitude: float) -> dict[str, egd.Updater]:
    eg = egd.EG(eg_step, magnitude=magnitude)
    return dict(zip(OURS, (egd.GD(gd_step), eg, egd.GD(), egd.EG()), strict=True))


def race(
    title: str,
    contenders: dict[str, Contender],
    repeats: int,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Return each contender's median seconds a step, over interleaved repeats.

    An untimed first run compiles, or loads the cache, and shows that the contender learns.
    """
    print(f"\n{title}")
    first, errors, runs = {}, {}, {}
    for name, contender in contenders.items():
        learner = contender.make()
        first[name], _ = _timed(contender, learner, clock)
        errors[name] = None if contender.error is None else contender.error(learner)
        if errors[name] is not None and not errors[name] < 0.7:
            raise RuntimeError(f"{name} did not learn: {errors[name]:.2f} of the loss is left")
    for _ in range(repeats):
        for name, contender in contenders.items():
            runs.setdefault(name, []).append(_timed(contender, contender.make(), clock))
    medians = {}
    for name, timings in runs.items():
        medians[name] = statistics.median(seconds / steps for seconds, steps in timings)
        compiling = max(first[name] - statistics.median(seconds for seconds, _ in timings), 0)
        learned = "" if errors[name] is None else f", loss left {errors[name]:.2g}"
        print(
            f"  {name:<26}{1e6 * medians[name]:12.3f} µs  (first run +{compiling:.1f} s{learned})"
        )
    return medians


def _timed(contender: Contender, learner: object, clock: Callable[[], float]) -> tuple[float, int]:
    gc.collect()
    started = clock()
    steps = contender.run(learner)
    return clock() - started, steps


def report(
    label: str, ratio: float, *, at_least: float | None = None, at_most: float | None = None
) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"target >= {at_least:g}: {'met' if ratio >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target <= {at_most:g}: {'met' if ratio <= at_most else 'MISSED'}"
    print(f"    {label:<44}{ratio:8.2f}   {verdict}", flush=True)


def compare(
    seconds: dict[str, float],
    peer: str,
    gd: float | None,
    eg: float | None,
    defaults: float | None = None,
) -> None:
    """Report our throughput against a peer's, and what EG and "auto" cost."""
    for name, target in zip(OURS, (gd, eg, None, defaults), strict=True):
        report(f"{name} / {peer}, throughput", seconds[peer] / seconds[name], at_least=target)
    report("EG / GD, time", seconds["EG"] / seconds["GD"], at_most=2.2)
    for name in ("GD", "EG"):
        report(
            f"{name} auto / {name}, time",
            seconds[f"{name} auto"] / seconds[name],
            at_most=None if defaults else 1.5,
        )
