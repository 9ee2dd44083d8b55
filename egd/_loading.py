"""`load`: rebuild a learner from a checkpoint."""

import itertools
import os
import warnings
from typing import Any

import numpy as np

from egd import _checks, _state
from egd._learner import Learner
from egd._storage import archive, migrations, settings
from egd._storage.registry import CLASSES
from egd._updaters.base import Updater


def load(
    path: str | os.PathLike[str], *, updater: Updater | None = None, features: Any = None
) -> Any:
    """Rebuild a learner from the file that its ``save`` wrote.

    The learner goes on exactly as the saved one would have. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or Path
        The checkpoint.
    updater, features : optional
        Only if the learner had an updater or features of your own: the same again. The updater's
        ``state`` and its ``step_size`` come from the file.

    Returns
    -------
    learner
        Of the class that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, not a checkpoint or from a newer version; or if it
        needs ``updater`` or ``features``. The message says which.

    Examples
    --------
    >>> import egd
    >>> import tempfile
    >>> model = egd.LinearRegressor(2, egd.GD(0.5), fit_intercept=False)
    >>> _ = model.learn([1, 0], 3.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.npz")
    ...     egd.load(f"{folder}/model.npz").coef
    array([1.5, 0. ])
    """
    path = archive.checked_path(path)
    version, header, arrays = archive.read(path)
    given = {k: v for k, v in (("features", features), ("updater", updater)) if v is not None}
    with archive.blaming(path):
        header, arrays = migrations.upgrade(version, header, arrays)
        kind, own = CLASSES[header["learner"]], settings.own_parts(header["settings"])
    settings.check_own_parts(own, given, path)
    with archive.blaming(path):
        arguments = settings.decode_arguments(header["settings"], given)
        declared = _least_weights(arguments)
        held = max(array.size for name, array in arrays.items() if name.startswith("rule.cells"))
        if declared > held:
            raise ValueError(f"its settings declare {declared:,} weights, but it holds {held:,}")
        learner = kind.__new__(kind)
        learner.__setstate__({"settings": arguments, "arrays": arrays, "own": {}})
        if header["method"] != learner._step.name:
            raise ValueError(
                f"its step-size method, {header['method']!r}, does not fit its updater"
            )
        _check_numbers(learner)
    if header.get("subclass"):
        warnings.warn(
            f"{path} was saved from the subclass {header['subclass']}, and loads as a plain "
            f"{kind.__name__}; pickle keeps the subclass",
            stacklevel=2,
        )
    return learner


def _least_weights(arguments: dict[str, Any]) -> int:
    """Count the weights that a constructor would allocate, leaving out any intercepts."""
    if "layers" in arguments:
        sizes = [_checks.integer(size, "layers", 1) for size in arguments["layers"]]
        return sum(below * above for below, above in itertools.pairwise(sizes))
    features, classes = (
        arguments["features"],
        arguments.get("classes") or arguments.get("_found", ()),
    )
    width = _checks.integer(getattr(features, "n_features", features), "features", 1)
    for name in "n_actions", "n_predictions":
        width *= _checks.integer(arguments.get(name, 1), name, 1)
    return width * (len(classes) if len(classes) > 2 else 1)


def _check_numbers(learner: Learner) -> None:
    for name, array in _state.export(learner._parts()).items():
        # A user's updater may keep what it likes, and "auto" the scraps of a step it refused.
        if not name.startswith(("rule.state.", "step.")) and np.isnan(array).any():
            raise ValueError(f"the array {name!r} holds NaN")
    with np.errstate(all="ignore"):
        positive, negative = learner._table.current().halves(slice(None))
        if not np.isfinite(positive - negative).all():
            raise ValueError("its weights are not finite")
