"""Where pickle finds the classes that a release kept under other names."""

import functools
import importlib
import sys
from types import ModuleType

# Each module that a release's pickles name. A public name in it is found in `egd` or `egd.envs`.
_MODULES = {
    "_bandit": "bandit",
    "_features": "fourier hashed one_hot piles sparse stack tiles",
    "_mixing": "mixture report",
    "_rl": "actions actor actor.learner compiled_env control history horde td training",
    "_storage": "loading pickles",
    "_supervised": "classifier merging network regressor",
    "_sweep": "result running",
    "_updaters": "base eg eg_normalized gd step_size table weights",
    "_loading": "",
}
_PRIVATE = {
    "ContinuousActions": "egd.rl.actions:ContinuousActions",
    "NumberedActions": "egd.rl.actions:NumberedActions",
    "Table": "egd.updaters.weight_table:WeightTable",
    "unpack": "egd.storage.pickles:unpack",
}
# Named tuples that no longer exist. They are only ever read by position.
_TUPLES = "Chain", "Cosines", "Grid", "HashedTiling", "Leaf", "Part", "Pile", "Tiling"


class _Tuple(tuple[object, ...]):
    def __new__(cls, *fields: object) -> "_Tuple":
        return super().__new__(cls, fields)


def _find(module: str, name: str) -> object:
    if name in _TUPLES:
        return _Tuple
    if name in _PRIVATE:
        path, _, name = _PRIVATE[name].partition(":")
        return getattr(importlib.import_module(path), name)
    public = "egd.envs" if name == "CompiledEnv" else "egd"
    if name in sys.modules[public].__all__:
        return getattr(sys.modules[public], name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def install() -> None:
    """Stand in for the modules that have gone, and for the packages that held them."""
    for package, modules in _MODULES.items():
        for name in f"egd.{package}", *(f"egd.{package}.{inner}" for inner in modules.split()):
            module = sys.modules.setdefault(name, ModuleType(name))
            vars(module)["__getattr__"] = functools.partial(_find, name)
