"""`load`: rebuild a learner from a checkpoint."""

import warnings
from typing import Any

from egd.storage import archive, migrations, settings
from egd.storage.saveable import rebuilt
from egd.updaters.base import Updater


def load(path: archive.File, *, updater: Updater | None = None, features: object = None) -> Any:  # noqa: ANN401
    """Rebuild a learner from the file that its ``save`` wrote.

    The learner goes on exactly as the saved one would have. Nothing in the file is run as code.

    Parameters
    ----------
    path : str, Path or binary file
        The checkpoint. A file is read from where it stands to its end, and stays open.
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
    file, name = archive.checked(path, "read")
    version, header, arrays = archive.read(file, name)
    given = {k: v for k, v in (("features", features), ("updater", updater)) if v is not None}
    with archive.blaming(name):
        header, arrays = migrations.upgrade(version, header, arrays)
        own = settings.own_parts(header["settings"])
    settings.check_own_parts(own, given, name)
    with archive.blaming(name):
        learner = rebuilt(header, arrays, given)
    if header.get("subclass"):
        warnings.warn(
            f"{name} was saved from the subclass {header['subclass']}, and loads as a plain "
            f"{type(learner).__name__}; pickle keeps the subclass",
            stacklevel=2,
        )
    return learner
