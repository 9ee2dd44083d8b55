"""Online learning with exponentiated gradient updates."""

import importlib as _importlib
from types import ModuleType as _Module

from egd._errors import DivergenceError
from egd.storage import old_names as _old_names
from egd.storage.loading import load
from egd.updaters.base import Updater
from egd.updaters.built_in import EG, GD, EGNormalized
from egd.updaters.step_size import Relative
from egd.updaters.weights import Weights

# While the folders are rebuilt, one that cannot be imported fails only when it is used.
_HOMES = {
    "features.sparse": "Sparse",
    "features.tiles": "TileCoder",
    "features.one_hot": "OneHot",
    "features.fourier": "Fourier",
    "features.stack": "Stack",
    "features.hashed": "Hashed",
    "features.random_tiles": "RandomTiles",
    "supervised.regressor": "LinearRegressor",
    "supervised.classifier": "LinearClassifier",
    "supervised.network": "Network",
    "supervised.merging": "merge",
    "mixture": "Mixture MixtureReport",
    "bandit": "Bandit",
    "rl.history": "History",
    "rl.td": "TD",
    "rl.horde": "Horde",
    "rl.control": "Sarsa QLearning ExpectedSarsa",
    "rl.actor": "ActorCritic",
    "rl.training": "train evaluate",
    "sweeps": "sweep SweepResult",
    "envs": "",
}
_failures: dict[str, Exception] = {}
for _home, _names in _HOMES.items():
    try:
        _module = _importlib.import_module(f"egd.{_home}")
        globals().update({_name: getattr(_module, _name) for _name in _names.split()})
    except Exception as _error:
        _failures |= dict.fromkeys(_names.split() or [_home], _error)

__version__ = "0.3.0"

__all__ = [
    "EG",
    "GD",
    "TD",
    "ActorCritic",
    "Bandit",
    "DivergenceError",
    "EGNormalized",
    "ExpectedSarsa",
    "Fourier",
    "Hashed",
    "History",
    "Horde",
    "LinearClassifier",
    "LinearRegressor",
    "Mixture",
    "MixtureReport",
    "Network",
    "OneHot",
    "QLearning",
    "RandomTiles",
    "Relative",
    "Sarsa",
    "Sparse",
    "Stack",
    "SweepResult",
    "TileCoder",
    "Updater",
    "Weights",
    "envs",
    "evaluate",
    "load",
    "merge",
    "sweep",
    "train",
]

_old_names.install()


def __getattr__(name: str) -> _Module:
    if name in ("river", "sklearn", "torch"):  # each imports a large optional package
        return _importlib.import_module(f"egd.{name}")
    if name in _failures:
        raise ImportError(f"egd.{name} cannot be imported") from _failures[name]
    raise AttributeError(f"module 'egd' has no attribute {name!r}")
