"""A learner's constructor arguments, to JSON and back."""

import contextlib
import dataclasses
import numbers
from typing import Any, TypeAlias

import numpy as np

from egd._types import Settings
from egd.storage.registry import CLASSES, is_registered
from egd.updaters.base import Updater
from egd.updaters.built_in import BuiltIn

Plain: TypeAlias = Any  # what JSON holds

PARTS = "features", "updater"  # the arguments that may be a user's own objects


def encode(value: object) -> Plain:
    """Return numbers, strings, bytes, None, registered objects and sequences of them as JSON."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is tuple or type(value) is list:
        return [encode(item) for item in value]
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if not is_registered(value):
        raise TypeError(
            "to be saved, classes and names must be numbers, strings, bytes, None or tuples of "
            f"those, got {value!r}; use pickle for this learner"
        )
    saved = vars(value) if dataclasses.is_dataclass(value) else value._saved()  # type: ignore[union-attr]
    return {"type": type(value).__name__} | {name: encode(item) for name, item in saved.items()}


def decode(plain: Plain) -> object:
    """Undo `encode`. Every sequence comes back as a tuple."""
    if isinstance(plain, list):
        return tuple(map(decode, plain))
    if not isinstance(plain, dict):
        return plain
    if "bytes" in plain:
        return bytes.fromhex(plain["bytes"])
    kind = CLASSES[plain["type"]]
    saved = {name: decode(item) for name, item in plain.items() if name != "type"}
    return kind(**saved) if hasattr(kind, "__dataclass_fields__") else kind._from_saved(saved)


def encode_arguments(arguments: Settings) -> Settings:
    return {
        name: _encode_part(value) if name in PARTS else encode(value)
        for name, value in arguments.items()
    }


def decode_arguments(plain: Settings, given: Settings) -> Settings:
    """Undo `encode_arguments`, with the user's own objects ``given``."""
    arguments = {name: decode(item) for name, item in plain.items() if name not in given} | given
    own = given.get("updater")
    if own is not None and hasattr(own, "step_size") and "step_size" in plain["updater"]:
        step_size = decode(plain["updater"]["step_size"])
        if own.step_size != step_size:
            arguments["updater"] = own._with_step_size(step_size)
    return arguments


def described(value: object) -> Plain:
    """Encode what can be, and name the rest, for a migration to read."""
    if type(value) is tuple or type(value) is list:
        return [described(item) for item in value]
    return _encode_part(value)


def _encode_part(part: object) -> Plain:
    """Encode an updater or features. Of a user's own, only a description can be saved."""
    with contextlib.suppress(TypeError):
        return encode(part)
    plain: Settings = {"own": getattr(part, "__qualname__", type(part).__qualname__)}
    step_size = getattr(part, "step_size", None)
    if not isinstance(part, Updater):
        plain["n_features"] = int(getattr(part, "n_features", 0))
    elif isinstance(step_size, numbers.Real):
        plain["step_size"] = float(step_size)
    elif isinstance(part, BuiltIn):
        plain["step_size"] = encode(step_size)
    return plain


def own_parts(plain: Settings) -> dict[str, Settings]:
    """Return what was saved of the arguments that were a user's own objects."""
    return {name: item for name, item in plain.items() if isinstance(item, dict) and "own" in item}


def check_own_parts(saved: dict[str, Settings], given: Settings, path: str) -> None:
    """Raise unless the user handed back exactly the objects that the file could not hold."""
    missing = [name for name in saved if name not in given]
    if missing:
        what = " and ".join(f"{name} ({saved[name]['own']})" for name in missing)
        call = ", ".join(f"{name}=..." for name in saved)
        raise ValueError(
            f"{path} was saved with your own {what}, and a checkpoint holds no code: "
            f"call egd.load(path, {call})"
        )
    for name, part in given.items():
        if name not in saved:
            raise ValueError(f"{path} needs no {name}= to load: leave it out")
        if name == "updater":
            fits = isinstance(part, Updater) and not is_registered(part)
            wanted = saved[name]["own"]
        else:
            count = saved[name].get("n_features")
            fits = callable(part) and getattr(part, "n_features", None) == count
            wanted = f"{saved[name]['own']} with n_features={count}"
        if not fits:
            raise ValueError(f"{name} must be like the saved one, a {wanted}, got {part!r}")
