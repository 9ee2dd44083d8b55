"""The method's constants, and its equations as pure functions.

`docs/methods/supervised.md` explains them. Those that take `Lanes` also take NumPy arrays.
"""

from egd._jit import inlined
from egd._lanes import Lanes, double, greater, lesser, sqrt, where
from egd._types import Record
from egd.supervised.losses import LOGISTIC, POISSON, QUANTILE, SQUARED

PRIOR, LINK_PRIOR = 1.0, 10.0  # the variance of a row's score before learning, over the noise's
TRACKER_PRIOR = 0.2  # times that
FORGETTING = 0.04  # of the tracker's evidence, for each unit of curvature
LEAST_CURVATURE = 0.2  # through a link, for each unit of error
MEMORY = 8.0  # a running mean moves MEMORY/(t + MEMORY) of the way
DOUBT = 10.0  # rows of evidence against any change of a blend's share
FIRST_SHARE = 0.5
CAUTION = 0.5  # with a lead that lingers from row to row
YOUTH = 128.0  # rows, over which that sets in, since an average of the first few is stale
FIRST_CUT, CUT = 8.0, 64.0  # scales, beyond which a cell or a target counts as no further
ROBUST_CUT = 1.5  # noise scales, for a residual of the Huber and quantile losses
HEADROOM, FIRST_COUNTS = 4.0, 16  # a rate is at most so many times the largest of so many counts
WIDEST = 128  # numeric columns in least squares; it takes every row until each has had as many
THINNING = 16  # later it takes fewer, down to so many rows in as many as it has columns
SOLVING = 8  # it is solved every 1 + t/SOLVING rows
WINDOW = 1024  # rows between reviews
SURGE = 1.1  # times the usual loss, at which an understudy starts
AUDITION = 8  # one also starts at each review whose number is a power of this
LEAD = 8.0  # the summed ratio of losses with which it takes over

# These only keep the arithmetic in range. Weights are single precision, in the target's unit.
TINY, HUGE = 1e-140, 1e140
LEAST_SCALE, MOST_SCALE = 1e-28, 1e28
LEAST_NOISE, MOST_NOISE, MOST_UNITS = 1e-20, 1e18, 1e9


@inlined
def cut(value: Lanes, limit: Lanes) -> Lanes:
    return lesser(greater(value, 0.0 - limit), limit)


@inlined
def exp(x: Lanes) -> Lanes:
    """Return the exponential, to seven digits from -20 to 20, and positive and finite beyond."""
    t = cut(x, 256.0) * (1 / 256)
    y = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
    for _ in range(8):
        y = y * y
    return y


@inlined
def reach(scale: Lanes, mass: Lanes) -> Lanes:
    """Return how far a cell may count: as far as all earlier ones together, within the cuts."""
    values = mass / greater(scale, LEAST_SCALE)
    return scale * lesser(greater(sqrt(values), FIRST_CUT), CUT)


@inlined
def prior(kind: int, norm: float, noise: float) -> tuple[float, float]:
    """Return a weight's prior variance at 0, over the noise's, and its growth with the size.

    The growth is what makes this EG.
    """
    floor = (LINK_PRIOR if kind >= POISSON else PRIOR) / greater(norm, 1.0)
    return floor, 1.0 / sqrt(noise + LEAST_NOISE)


@inlined
def tally(rows: float) -> float:
    """Return the weight that the filter's average gives to its first so many rows."""
    return rows * rows * rows / WINDOW**3


@inlined
def weigh(
    kind: int, level: float, score: Lanes, target: float, noise: Lanes, rate: float
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the error and the curvature of some scores, and their noise after this row."""
    if kind >= POISSON:
        rise = exp(score)
        rest = 1.0 / (1.0 + rise * (1.0 if kind == LOGISTIC else 0.0))
        return target - rise * rest, rise * rest * rest, noise
    residual = error = target - score
    curvature = double(1.0)
    if kind != SQUARED:
        error = where(noise > 0.0, cut(residual, ROBUST_CUT * sqrt(noise)), residual)
        curvature = where(error == residual, curvature, error / residual)
    noise = noise + (error * error - noise) * rate
    if kind == QUANTILE:
        sign = where(0.0 > residual, double(level - 1.0), level) / sqrt(level * (1.0 - level))  # noqa: SIM300
        return sign * sqrt(noise), abs(sign), noise
    return error, curvature, noise


@inlined
def resistance(kind: int, error: Lanes, curvature: Lanes) -> Lanes:
    """Return the curvature that damps a step, where the loss's own would let it overshoot."""
    if kind == QUANTILE:
        return sqrt(curvature * sqrt(curvature))
    return greater(curvature, LEAST_CURVATURE * abs(error)) if kind >= POISSON else curvature


@inlined
def trust(totals: Record, noise: float) -> float:
    """Return the share of the way from the settled score to the following one that is safe."""
    doubt = greater(totals.lingering, 0.0) + DOUBT / WINDOW * noise
    doubt *= lesser(tally(totals.age) / tally(YOUTH), 1.0)
    signal = totals.margin + greater(totals.lead - doubt, 0.0)
    return 1.0 / (1.0 + CAUTION * doubt / (totals.lead + TINY) + doubt / (signal + TINY))


@inlined
def shrunk(weight: Lanes, anchor: Lanes, l1: Lanes, l2: Lanes, least: float) -> Lanes:
    """Return a weight under penalties and a bound, which are on its sum with ``anchor``."""
    whole = weight + anchor
    return greater((whole - cut(whole, l1)) / (1.0 + l2), least) - anchor
