"""Format 3 to format 4: `LinearRegressor`, `LinearClassifier` and `Network`.

A numeric step size keeps all of its state. An adaptive linear model becomes the weights that it
predicted with, from which the present method starts.
"""

import numpy as np

from egd._state import under
from egd._types import Arrays, Floats, Integers
from egd.storage.archive import Header

_KEPT = "reader.", "bare.", "seen"
_OWN = "rule.", "layout.slots", "layout.used", "penalty.", "loss.errors."
_NO_ERRORS = {"loss.errors.seen": np.zeros(0), "loss.errors.median": np.zeros(0)}


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    settings, method = header["settings"], header["method"]
    kept = {name: array for name, array in arrays.items() if name.startswith(_KEPT)}
    if header["learner"] == "Network":
        model = _network(header, arrays)
    elif method in ("fixed", "normalized"):
        model = _textbook(header, arrays)
    else:
        model = _start(header, arrays)
    if header["learner"] != "Network" and not settings.get("average"):
        settings["average"] = "auto"  # the default, as False was
    if "_found" in settings:
        kept["own"] = np.arange(len(settings["_found"]), dtype=np.int64)
    header["method"] = "fixed" if method == "fixed" else settings["updater"]["step_size"]
    return header, kept | {f"model.{name}": array for name, array in model.items()}


def published(header: Header, arrays: Arrays, n_scores: int) -> tuple[Integers, Floats]:
    """Return an adaptive model's columns, the intercept's too, and the weights that it used."""
    columns, positions = _layout(arrays, n_scores)
    coupled = header["learner"] == "LinearClassifier"
    groups = np.arange(n_scores)[:, None] * (not coupled)
    weights = arrays["rule.cells"][positions]
    if not (signed := header["settings"]["updater"].get("signed", True)):
        weights = np.exp(weights)
    if "penalty.clock.time" in arrays:
        rates = _rates(header, _tracker(header, arrays), weights, columns, positions, groups)
        weights = _paid(header, arrays, weights, positions, rates)
    if header["method"] == "adagrad":
        return columns, weights
    if "step.average.means" in arrays:
        averaged = arrays["step.average.means"][positions]
    else:
        totals = arrays["step.average.groups.total"][groups]
        averaged = weights - arrays["step.average.lags"][positions] / totals
    shares, solved = arrays["step.shares.values"].reshape(-1, 3), averaged
    if arrays["step.least_squares.taken"][0]:
        solved = arrays["step.least_squares.solution"][positions]
    mixed = weights + shares[groups, 1] * (averaged - weights)
    mixed += shares[groups, 2] * (solved - weights)
    return columns, mixed if signed else np.maximum(mixed, 0.0)


def _tracker(header: Header, arrays: Arrays) -> Arrays:
    return under("step" if header["method"] == "adagrad" else "step.tracker", arrays)


def _n_scores(header: Header) -> int:
    settings = header["settings"]
    classes = len(settings.get("classes") or settings.get("_found", ()))
    return classes if classes > 2 else settings.get("outputs") or np.size(settings.get("quantile"))


def _layout(arrays: Arrays, n_scores: int) -> tuple[Integers, Integers]:
    """Return the columns that have weights, and where each score's lie."""
    (height, n_slots), scores = arrays["room"].tolist(), np.arange(n_scores)[:, None]
    size = arrays["rule.cells"].size
    if not 0 < n_scores <= height <= size or size % height or n_slots not in (0, size // height):
        raise ValueError(f"its {size:,} weights do not fill the table that it declares")
    if not n_slots:
        columns = np.arange(size // height)
        return columns, scores * len(columns) + columns
    columns = np.flatnonzero(slots := arrays["layout.slots"])
    return columns, scores + slots[columns].astype(np.int64) * height


def _rates(
    header: Header,
    tracker: Arrays,
    weights: Floats,
    columns: Integers,
    positions: Integers,
    groups: Integers,
) -> Floats:
    """Return each weight's change for each unit of its gradient, by which it paid its penalty."""
    settings = header["settings"]
    has_link, magnitude = settings.get("loss", "poisson") == "poisson", 0.0
    growth = (1.5 if has_link else 2.3) * ("magnitude" in settings["updater"])
    if settings["updater"].get("magnitude", "auto") != "auto":
        magnitude = settings["updater"]["magnitude"]
    inverse, kinds = tracker["columns.inverse"][columns], tracker["columns.frequent"][columns]
    floors = (kinds == 1) * tracker["slopes.groups.floor"][groups]
    floors += (kinds == 0) * tracker["slopes.groups.rare"][groups]
    slopes = growth * (np.abs(weights) + 2 * magnitude) + floors * inverse
    scale = tracker["groups.damping"] / (tracker["errors.groups.gradient"] + 1e-300)
    return slopes * inverse * tracker["rates"][positions] * scale[groups]


def _paid(
    header: Header, arrays: Arrays, weights: Floats, positions: Integers, rates: Floats
) -> Floats:
    owed = np.maximum(arrays["penalty.clock.time"] - arrays["penalty.weights.time"][positions], 0)
    l1, l2 = (header["settings"][name] * owed * rates for name in ("l1", "l2"))
    share = np.divide(-np.expm1(-l2), l2, out=np.ones(l2.shape), where=l2 > 0)
    return np.sign(weights) * np.maximum(np.abs(weights) * np.exp(-l2) - l1 * share, 0)


def _start(header: Header, arrays: Arrays) -> Arrays:
    n_scores, has_intercept = _n_scores(header), header["settings"]["fit_intercept"]
    (columns, weights), tracker = published(header, arrays, n_scores), _tracker(header, arrays)
    inverse, rates = tracker["columns.inverse"][columns], tracker["rates"]
    rates = rates[_layout(arrays, n_scores)[1]]
    counts = np.divide(1, rates**2, out=1.0 * (weights != 0), where=rates > 1e-100)
    known = {
        "weights": weights,
        "usual": tracker["columns.centre"][columns],
        "spread": np.divide(1, inverse, out=np.zeros(len(inverse)), where=inverse > 0),
        "evidence": np.where(
            tracker["columns.frequent"][columns], max(arrays["seen"][0], 1), counts
        ),
    }
    used = np.flatnonzero(weights[:, : len(columns) - has_intercept].any(axis=0))
    start = {name: np.broadcast_to(a, weights.shape)[:, used] for name, a in known.items()}
    start |= {"features": columns[used], "intercept": weights[:, -1] * has_intercept}
    if arrays.get("loss.counts.seen", np.zeros(1))[:n_scores].min() >= 16:  # rates had a limit
        start["largest"] = arrays["loss.counts.largest"][:n_scores]
    return {f"start.{name}": array for name, array in start.items()}


def _textbook(header: Header, arrays: Arrays) -> Arrays:
    n_scores, (height, n_slots) = _n_scores(header), arrays["room"].tolist()
    model: Arrays = {
        "room": np.array([n_scores, height, n_slots], np.int64),
        "layout.slots": np.zeros(0, np.int32),
        "layout.used": np.ones(1, np.int64),
        "means": arrays.get("average.means", np.zeros(0)),
        "rows": arrays.get("average.clock.rows", arrays["seen"].astype(float)),
        **_NO_ERRORS,
    }
    model |= {name: a for name, a in arrays.items() if name.startswith(_OWN)}
    if "average.lags" in arrays:  # they were in units of each score's total
        rows, totals = arrays["average.groups.rows"], arrays["average.groups.total"]
        scales = np.where(rows > 0, rows.max() / totals, 0.0)
        lags = arrays["average.lags"].reshape((-1, height) if n_slots else (height, -1))
        model["means"] = (lags * (scales if n_slots else scales[:, None])).ravel()
        model["rows"] = rows.max(keepdims=True)
    return model | _paces(header, arrays, height)


def _network(header: Header, arrays: Arrays) -> Arrays:
    model = {name: array for name, array in arrays.items() if name.startswith("rule.")}
    if header["method"] == "adagrad":
        age, sigma = arrays["step.errors.groups.age"], arrays["step.errors.groups.usual"]
        inverse = arrays["step.columns.inverse"]
        scales = np.divide(1, inverse, out=np.zeros(len(inverse)), where=inverse > 0)
        model["adagrad.squares"] = scales**2 * (1 + age / 9)  # what fading sums come to
        updater, layers = header["settings"]["updater"], header["settings"]["layers"]
        if updater.get("magnitude") == "auto" and updater["signed"]:  # they had adapted
            widths = np.add(layers[:-1], 1)
            model["rule.magnitudes"] = np.repeat(1 / widths, widths * layers[1:])
        model["adagrad.inputs"] = np.zeros((4, sum(layers[:-1])))
        totals = {"rows": 0 * age, "age": age, "sigma": sigma, "mean_weight": 1.0 * (age > 0)}
        model |= {f"adagrad.totals.{name}": array for name, array in totals.items()}
    return model | _paces(header, arrays, 1)


def _paces(header: Header, arrays: Arrays, height: int) -> Arrays:
    """Return the state of an adaptive step size under a fixed total. Classes shared theirs."""
    names = {"age": "age", "error": "gradient", "surge": "surge"}
    names = {new: f"step.errors.groups.{old}" for new, old in names.items()}
    names["reach"] = "step.groups.reach"
    if header["method"] != "normalized":
        return {}
    groups = np.arange(height) * (header["learner"] != "LinearClassifier")
    return {f"paces.{new}": arrays[old][groups] for new, old in names.items()}
