"""Online learning with exponentiated gradient updates."""

import importlib as _importlib
from types import ModuleType as _Module

from egd import envs
from egd._bandit.bandit import Bandit
from egd._errors import DivergenceError
from egd._features.fourier import Fourier
from egd._features.hashed import Hashed
from egd._features.one_hot import OneHot
from egd._features.sparse import Sparse
from egd._features.stack import Stack
from egd._features.tiles import TileCoder
from egd._loading import load
from egd._mixing.mixture import Mixture
from egd._mixing.report import MixtureReport
from egd._rl.actor.learner import ActorCritic
from egd._rl.control import ExpectedSarsa, QLearning, Sarsa
from egd._rl.history import History
from egd._rl.horde import Horde
from egd._rl.td import TD
from egd._rl.training import evaluate, train
from egd._storage.old_pickles import keep_names as _keep_names
from egd._supervised.classifier import LinearClassifier
from egd._supervised.merging import merge
from egd._supervised.network import Network
from egd._supervised.regressor import LinearRegressor
from egd._sweep import SweepResult, sweep
from egd._updaters.base import Updater
from egd._updaters.eg import EG
from egd._updaters.eg_normalized import EGNormalized
from egd._updaters.gd import GD
from egd._updaters.step_size import Relative
from egd._updaters.weights import Weights

__version__ = "0.2.0"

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

_keep_names()


def __getattr__(name: str) -> _Module:
    if name in ("river", "sklearn", "torch"):  # each imports a large optional package
        return _importlib.import_module(f"egd.{name}")
    raise AttributeError(f"module 'egd' has no attribute {name!r}")
