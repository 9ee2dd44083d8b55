"""From format 1 to format 2. Names and positions are spelled out, since they can never change."""

import copy

import numpy as np

from egd._state import under
from egd._types import Arrays
from egd.storage.archive import Header

_TD_STATISTICS = (
    *("steps", "gain", "error", "drift", "peak", "curvature", "recent_error"),
    *("magnitude", "recent_return", "largest_return", "mass", "inputs"),
)


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Return a format 1 file's header and arrays in format 2. The arguments are not changed."""
    is_supervised = header["learner"] in ("LinearRegressor", "LinearClassifier", "Network")
    steps = [_settings_and_rule] if is_supervised else [_settings_and_rule, _traces]
    if header["settings"]["updater"].get("step_size") == "auto":
        steps.append(_supervised_auto if is_supervised else _td_auto)
    for step in steps:
        header, arrays = step(header, arrays)
    return header, arrays


def _settings_and_rule(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Migrate what every learner has."""
    header, arrays = copy.deepcopy(header) | {"method": "fixed"}, dict(arrays)
    settings = header["settings"]
    if isinstance(settings["updater"].get("step_size"), dict):
        settings["updater"]["step_size"]["type"] = "Relative"
    if "features.offsets" in arrays:
        settings["features"]["shifts"] = arrays.pop("features.offsets").tolist()
    return header, rule(arrays)


def rule(arrays: Arrays) -> Arrays:
    """Migrate the weights, which a pickle may also hold without a learner."""
    arrays = dict(arrays)
    if "rule.sums" in arrays:  # EGNormalized
        cells = zip(("log", "upper", "lower"), arrays.pop("rule.cells").T, strict=True)
        names = "mass", "mass_error", "peak", "shift", "share"
        sums = zip(names, arrays.pop("rule.sums").T, strict=True)
        arrays |= {f"rule.cells.{name}": column for name, column in cells}
        arrays |= {f"rule.sums.{name}": column for name, column in sums}
    return arrays


def _traces(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Migrate the traces, and what a reinforcement learner carries from step to step."""
    arrays = dict(arrays)
    fields = "scaled", "paid", "paid_error", "epochs"
    records = zip(fields, arrays.pop("traces.records").T, strict=True)
    names = "decay", "total", "total_error", "largest", "budget", "peak"
    clock = zip(names, arrays.pop("traces.clock")[:, None], strict=True)
    carried = {
        "continues": np.full(1, float(arrays["traces.owners"].size > 0)),
        "gamma": arrays.pop("last_gamma"),
        "next_value": arrays["old_values"][:1],
    }
    for name in ("follow_on", "reward_rate", "rate_weight", "step_size"):
        carried[name] = np.zeros(1)
    arrays |= {f"traces.records.{name}": column for name, column in records}
    arrays |= {f"traces.clock.{name}": number for name, number in clock}
    arrays |= {f"carried.{name}": number for name, number in carried.items()}
    return header, arrays


def _supervised_auto(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Keep what the later migrations read of the columns, the errors and the model's age."""
    old = under("step", arrays)
    n, size = len(old["columns.centre"]), len(old["traces"])
    width = n + bool(header["settings"].get("fit_intercept"))
    centre, scale, sightings = (
        np.pad(array, (0, width - n))
        for array in (old["columns.centre"], old["columns.scale"], old["columns.moments"][:, 0])
    )
    surveys, age = max(old["columns.totals"][0], 1), old["state"][0]
    mean_weight, usual_error = old["pace.state"][[1, 6]]
    inverse = np.divide(1, scale, out=np.zeros(width), where=scale > 1e-150)
    rates = np.where(inverse > 0, (1 + age * np.maximum(sightings, 1) / surveys) ** -0.5, 0)
    error = 1.25 * usual_error  # from a mean size to a root mean square
    if header["learner"] == "LinearClassifier":
        error = np.sqrt(usual_error / 2)
    frequent = (centre != 0) | (sightings > surveys / 2)
    columns = {"centre": centre, "inverse": inverse, "frequent": frequent}
    pace = {"age": age, "error": error, "gradient": error * mean_weight, "loud": 0.0}
    pace["norm"] = np.max(2 * scale + np.abs(centre), initial=width - n)  # for EGNormalized
    arrays = arrays | {f"step.columns.{name}": array for name, array in columns.items()}
    arrays |= {f"step.pace.{name}": np.array([value], float) for name, value in pace.items()}
    return header | {"method": "adagrad"}, arrays | {"step.rates": np.tile(rates, size // width)}


def _td_auto(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Give each weight that was ever visited the one gain that all weights had.

    It also takes the number of visits that would have led to it, so the step sizes go on as before.
    """
    arrays, settings = dict(arrays), header["settings"]
    old = dict(zip(_TD_STATISTICS, arrays.pop("step.statistics")[:, None], strict=True))
    # A power of two, so that moving it into the traces changes no bit of what the weights owe.
    gain = 2.0 ** np.round(np.log2(np.clip(old["gain"], 2.0**-11, 1.0)))
    if settings["trace"] != "dutch":  # whose traces hold their step sizes already
        for name in ("records.scaled", "clock.largest"):
            arrays[f"traces.{name}"] = arrays[f"traces.{name}"] * gain
        for name in ("records.paid", "records.paid_error", "clock.total", "clock.total_error"):
            arrays[f"traces.{name}"] = arrays[f"traces.{name}"] / gain

    values = lagging = arrays.pop("step.lagging")  # a slow copy of each weight, 0 if never visited
    slopes = np.abs(lagging)
    if settings["updater"]["type"] == "GD":
        values, slopes = arrays["rule.cells"], np.ones(lagging.shape)
    elif "rule.level" in arrays:  # signed EG
        values, slopes = arrays["rule.cells"], np.hypot(lagging, 2 * arrays["rule.level"])
    weights = {
        "gain": gain,
        "last_value": values,
        # The move of a feature that is active alone. Too large a spread only delays adaptation.
        "spread": 0.5 * old["error"] * np.sqrt(slopes / np.maximum(old["curvature"], 1e-300)),
        "trend": 0.0,
        "visits": np.minimum(16.0 / gain, old["steps"] if gain < 1 else 0.0),
    }
    kept = "steps", "curvature", "recent_error", "magnitude", "recent_return", "largest_return"
    shared = {name: old[name] for name in kept}
    shared["peak"] = gain * old["peak"]
    shared["largest_trace"] = arrays["traces.clock.largest"] * arrays["traces.clock.decay"]
    shared |= dict.fromkeys(("agreement", "energy", "inputs", "target"), np.zeros(1))
    shared |= dict.fromkeys(("agreement_square", "turnover"), np.ones(1))

    arrays |= {f"step.weights.{k}": np.where(lagging != 0, v, 0.0) for k, v in weights.items()}
    arrays |= {f"step.shared.{name}": number for name, number in shared.items()}
    return header | {"method": "auto"}, arrays
