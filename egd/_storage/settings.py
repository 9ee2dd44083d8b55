"""A learner's constructor arguments, to JSON and back. No name in a file is ever imported."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from egd import _checks, _state
from egd._features.one_hot import OneHot
from egd._features.tiles import TileCoder
from egd._updaters.base import BuiltIn, Updater
from egd._updaters.step_size import Relative

_OFFSETS = "features.offsets"


def encode(settings: dict[str, Any]) -> tuple[dict[str, Any], _state.Arrays]:
    """Return the settings as JSON's types, and the arrays that they alone would not rebuild."""
    plain, arrays = dict(settings), {}
    plain["updater"] = _encode_updater(settings["updater"])
    if "classes" in settings:
        plain["classes"] = _encode_label(settings["classes"])
    features = settings.get("features", 0)
    if type(features) in (TileCoder, OneHot):
        plain["features"] = {"type": type(features).__name__, **features._settings}
    elif not isinstance(features, int):
        plain["features"] = {"own": _name(features), "n_features": int(features.n_features)}
    if type(features) is TileCoder:
        arrays[_OFFSETS] = features._encoder.offsets
    return plain, arrays


def own_parts(plain: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return what was saved of the arguments that were a user's own objects."""
    return {name: item for name, item in plain.items() if isinstance(item, dict) and "own" in item}


def check_own_parts(saved: dict[str, dict[str, Any]], given: dict[str, Any], path: str) -> None:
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
            fits = isinstance(part, Updater) and type(part) not in _built_in_updaters().values()
            wanted = saved[name]["own"]
        else:
            count = saved[name].get("n_features")
            fits = callable(part) and getattr(part, "n_features", None) == count
            wanted = f"{saved[name]['own']} with n_features={count}"
        if not fits:
            raise ValueError(f"{name} must be like the saved one, a {wanted}, got {part!r}")


def decode(plain: dict[str, Any], arrays: _state.Arrays, given: dict[str, Any]) -> dict[str, Any]:
    settings = plain | given
    settings["updater"] = _decode_updater(plain["updater"], given.get("updater"))
    if "classes" in plain:
        settings["classes"] = _decode_label(plain["classes"])
    if isinstance(plain.get("features"), dict) and "features" not in given:
        settings["features"] = _decode_coder(plain["features"], arrays)
    return settings


def _name(part: Any) -> str:
    return getattr(part, "__qualname__", type(part).__qualname__)


def _built_in_updaters() -> dict[str, type]:
    return {c.__name__: c for c in BuiltIn.__subclasses__() if c.__module__.startswith("egd.")}


def _encode_updater(updater: Any) -> dict[str, Any]:
    step_size = getattr(updater, "step_size", None)
    if type(updater) in _built_in_updaters().values():
        plain = {"type": type(updater).__name__, **dataclasses.asdict(updater)}
    else:
        plain = {"own": _name(updater)}
    if isinstance(step_size, numbers.Real):
        plain["step_size"] = float(step_size)
    elif isinstance(updater, BuiltIn):
        plain["step_size"] = vars(step_size) if isinstance(step_size, Relative) else step_size
    return plain


def _decode_updater(plain: dict[str, Any], own: Any) -> Updater:
    options = dict(plain)
    if isinstance(options.get("step_size"), dict):
        options["step_size"] = Relative(**options["step_size"])
    if own is None:
        return _built_in_updaters()[options.pop("type")](**options)
    if "step_size" in options and hasattr(own, "step_size"):
        scheduled = own.step_size != options["step_size"]
        return own._with_step_size(options["step_size"]) if scheduled else own
    return own


def _decode_coder(plain: dict[str, Any], arrays: _state.Arrays) -> OneHot | TileCoder:
    options = dict(plain)
    if {"OneHot": OneHot, "TileCoder": TileCoder}[options.pop("type")] is OneHot:
        return OneHot(**options)
    offsets, tilings = arrays[_OFFSETS], _checks.integer(options["tilings"], "tilings", 1)
    if offsets.size != tilings * max(np.size(options["low"]), np.size(options["high"]), 1):
        raise ValueError(f"it declares {tilings:,} tilings, but holds {offsets.size:,} offsets")
    coder = TileCoder(**options)
    _state.fill(coder._encoder.offsets, arrays, _OFFSETS)
    if not ((offsets >= 0) & (offsets < 1)).all():  # any other would index outside the table
        raise ValueError("its tile offsets are not all in [0, 1)")
    return coder


def _encode_label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) is tuple:
        return [_encode_label(part) for part in label]
    if type(label) is bytes:
        return {"bytes": label.hex()}
    if label is None or type(label) in (bool, int, float, str):
        return label
    raise TypeError(
        "to be saved, classes must be numbers, strings, bytes, None or tuples of those, "
        f"got {label!r}; use pickle for this learner"
    )


def _decode_label(plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(map(_decode_label, plain))
    return bytes.fromhex(plain["bytes"]) if isinstance(plain, dict) else plain
