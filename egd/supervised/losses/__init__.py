"""The losses of the linear learners. Each file here adds one to `LOSSES`, by being imported."""

import importlib
import pkgutil

from egd.supervised.losses.base import LOSSES, Loss

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["LOSSES", "Loss"]
