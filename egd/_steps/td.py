"""``step_size="auto"`` and ``magnitude="auto"`` for TD learning.

The equations, and the reason for each, are in ``docs/auto-control.md``. Every statistic is a ratio
or scales with the data, so rescaling the rewards or the features rescales the result and no more.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from egd._compile.intrinsics import at
from egd._compile.jit import kernel, method
from egd._steps.fixed_td import Visit
from egd._updaters.rule import LIMIT, Geometry, Rule

_FRACTION = 0.45  # of the TD error, that a visit to new features corrects before any annealing
_LEAST_NOVELTY = 0.1
_WEIGHT_SHARE = 1.5  # the magnitude, in units of a typical weight
_META_RATE = 0.015
_LAG_GAIN = 0.05  # lagging weights follow as if the gain were at most this
_PATIENCE = 10.0  # the gain stays above this over the number of steps, so its sum diverges
_FAST, _SLOW = 0.01, 0.001  # the rates of the running means
_ROUNDING = 1e-9  # a TD error this small beside the value says nothing about the step size
_TINY = 1 / LIMIT

_STEPS, _GAIN, _SPREAD, _DRIFT = range(4)
_PEAK, _CURVATURE, _ERRORS = range(4, 7)
_MAGNITUDE, _RETURN, _LARGEST_RETURN, _MASS, _SIZE = range(7, 12)


class AutoRate(NamedTuple):
    statistics: np.ndarray
    lagging: np.ndarray  # a slow copy of each weight, or 0 until its first visit
    multiplies: bool
    adapts_magnitude: bool

    name = "auto"  # type: ignore[misc]
    saved = ("statistics", "lagging")  # type: ignore[misc]

    @classmethod
    def of(cls, geometry: Geometry, lanes: int, size: int) -> "AutoRate":
        statistics = np.zeros(12 * lanes)
        statistics[_GAIN::12] = 1.0
        return cls(statistics, np.zeros(size), geometry.multiplies, geometry.adapts_magnitude)

    @method
    def gain(self, i: int) -> float:
        return 1.0

    def gains(self) -> float:
        return 1.0

    @method
    def second_step_size(self, rule: Rule, visit: Visit, step_size: float) -> float:
        own = square = 0.0
        for k in range(len(visit.row.values)):
            x = visit.row.values[k]
            own += rule.slope(visit.start + visit.row.indices[k] * visit.stride) * x * x
            square += x * x
        return step_size * own / (1.0 + square)

    @method
    def choose(self, rule: Rule, traces: Any, visit: Visit) -> float:
        """Return the step size: each weight then steps by it, times the TD error and its trace."""
        statistics, row = self.statistics[12 * visit.lane :], visit.row
        statistics[_STEPS] += 1.0
        newest = 1.0 / statistics[_STEPS]  # running means start as plain means
        if self.adapts_magnitude:
            self.fit_magnitude(rule, traces, visit, max(newest, _SLOW))

        # How far a unit step moves this value: through x alone, the trace, and the old trace.
        own = traced = earlier = 0.0
        drift = traced_drift = 0.0
        largest = traces.largest(visit.lane)
        for k in range(len(row.values)):
            i, x = visit.start + row.indices[k] * visit.stride, row.values[k]
            before = traces.trace(i)
            z = visit.scale * x + (before if visit.accumulating else 0.0)
            reach = rule.slope(i) * x
            own += reach * x
            traced += reach * z
            earlier += reach * before
            largest = max(largest, abs(z))
            if self.lagging[at(i)] == 0.0:
                self.lagging[at(i)] = rule.value(i) + _TINY
            lead = rule.value(i) - self.lagging[at(i)]
            drift += x * lead
            traced_drift += (z - before) * lead
        if visit.dutch:  # its traces hold their step sizes, and a mark adds this much of x
            novelty = 1.0 - earlier
            traced, traced_drift = own, novelty * drift
        else:
            novelty = (traced - earlier) / own if own > 0.0 else 1.0
        novelty = max(novelty, _LEAST_NOVELTY) if novelty < 1.0 else 1.0

        peak = max(own, traced, visit.decay * statistics[_PEAK])
        if not _TINY < peak < LIMIT:
            return 0.0
        statistics[_PEAK] = peak
        statistics[_CURVATURE] += max(newest, _FAST) * (novelty * peak - statistics[_CURVATURE])
        step_size = 1.0 / max(peak, statistics[_CURVATURE] / (_FRACTION * statistics[_GAIN]))
        if self.multiplies:
            # Slopes hold for short steps only, and a traced weight takes many before it is seen.
            statistics[_ERRORS] = _bounded(visit.decay * statistics[_ERRORS] + visit.td_error)
            length = largest * max(abs(visit.td_error), abs(statistics[_ERRORS]))
            if step_size * length > 1.0:
                step_size = 1.0 / length

        pull = step_size * min(1.0, _LAG_GAIN / statistics[_GAIN]) * drift
        if abs(pull) < LIMIT:
            for k in range(len(row.values)):
                i = visit.start + row.indices[k] * visit.stride
                self.lagging[at(i)] += pull * row.values[k] * rule.slope(i)
        self.anneal(visit, traced_drift, newest)
        return step_size

    @method
    def anneal(self, visit: Visit, traced_drift: float, newest: float) -> None:
        """Raise the gain while TD errors agree with the weights' recent drift, or else lower it."""
        statistics = self.statistics[12 * visit.lane :]
        statistics[_DRIFT] = _bounded(visit.decay * statistics[_DRIFT] + traced_drift)
        error, drift, spread = visit.td_error, statistics[_DRIFT], statistics[_SPREAD]
        rounding = _ROUNDING * visit.value
        unit = max(abs(error), abs(drift), abs(rounding), spread)
        if not _TINY < unit < LIMIT:
            return
        per_unit = 1.0 / unit  # so that no square overflows
        error, drift, rounding = error * per_unit, drift * per_unit, rounding * per_unit
        square = (spread * per_unit) ** 2
        square += max(newest, _FAST) * (error**2 + drift**2 + rounding**2 - square)
        statistics[_SPREAD] = unit * math.sqrt(square)
        change = min(max(_META_RATE * error * drift / square, -0.5), 0.5)
        statistics[_GAIN] = min(max(statistics[_GAIN] * (1.0 + change), _PATIENCE * newest), 1.0)

    @method
    def fit_magnitude(self, rule: Rule, traces: Any, visit: Visit, rate: float) -> None:
        """Keep the magnitude near a typical weight, and far below it if a few weights dominate."""
        statistics, row = self.statistics[12 * visit.lane :], visit.row
        per_unit = 1.0 / max(statistics[_MAGNITUDE], _TINY)  # so that no square overflows
        size = mass = energy = 0.0
        for k in range(len(row.values)):
            w, x = abs(rule.value(visit.start + row.indices[k] * visit.stride)), abs(row.values[k])
            size += x
            mass += x * w
            energy += x * (w * per_unit) * (w * per_unit)
        density = 1.0
        if _TINY < energy < LIMIT:
            density = mass * per_unit / energy * (mass * per_unit / size)
        statistics[_SIZE] += rate * (_bounded(size) - statistics[_SIZE])
        statistics[_MASS] += rate * (_bounded(density * mass) - statistics[_MASS])
        statistics[_RETURN] = _bounded(visit.decay * statistics[_RETURN] + visit.reward)
        statistics[_LARGEST_RETURN] = max(statistics[_LARGEST_RETURN], abs(statistics[_RETURN]))

        wanted = max(statistics[_LARGEST_RETURN], abs(visit.initial_value))
        wanted += _WEIGHT_SHARE * statistics[_MASS]
        present = statistics[_MAGNITUDE] * statistics[_SIZE]
        if size > 0.0 and not 0.5 * present <= wanted <= 2.0 * present:
            self.adopt_magnitude(rule, traces, visit, wanted / statistics[_SIZE])

    @method
    def adopt_magnitude(self, rule: Rule, traces: Any, visit: Visit, magnitude: float) -> None:
        if not 1e-290 < magnitude < 1e290:
            return
        statistics, first = (
            self.statistics[12 * visit.lane :],
            visit.start + visit.row.indices[0] * visit.stride,
        )
        statistics[_MAGNITUDE] = magnitude
        slope = rule.slope(first)
        traces.set_magnitude(rule, visit.lane, magnitude)
        if slope > 0.0:  # the remembered curvatures are sums of slopes
            growth = rule.slope(first) / slope
            statistics[_PEAK] = _bounded(growth * statistics[_PEAK])
            statistics[_CURVATURE] = _bounded(growth * statistics[_CURVATURE])


@kernel
def _bounded(value: float) -> float:
    """Keep an overflow out of the statistics, where it would stay for good."""
    return value if abs(value) < LIMIT else 0.0
