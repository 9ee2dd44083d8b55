"""Online learning with exponentiated gradient updates."""

import importlib as _importlib
from types import ModuleType as _Module

from egd import envs
from egd._errors import DivergenceError
from egd.bandit import Bandit
from egd.features.fourier import Fourier
from egd.features.hashed import Hashed
from egd.features.one_hot import OneHot
from egd.features.random_tiles import RandomTiles
from egd.features.sparse import Sparse
from egd.features.stack import Stack
from egd.features.tiles import TileCoder
from egd.mixture import Mixture, MixtureReport
from egd.rl.actor import ActorCritic
from egd.rl.control import ExpectedSarsa, QLearning, Sarsa
from egd.rl.episodes.training import evaluate, train
from egd.rl.history import History
from egd.rl.horde import Horde
from egd.rl.td import TD
from egd.storage import old_names as _old_names
from egd.storage.loading import load
from egd.supervised.classifier import LinearClassifier
from egd.supervised.merging import merge
from egd.supervised.network import Network
from egd.supervised.regressor import LinearRegressor
from egd.sweeps import SweepResult, sweep
from egd.updaters.base import Updater
from egd.updaters.built_in import EG, GD, EGNormalized
from egd.updaters.step_size import Relative
from egd.updaters.weights import Weights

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
    raise AttributeError(f"module 'egd' has no attribute {name!r}")
