"""The versions of all the code that a process has loaded, however a run might reach it."""

import functools
import hashlib
import importlib.util
import os
import sys
import time
import uuid
from pathlib import Path
from types import FunctionType

from egd._fingerprint import Fingerprint, is_installed, is_library

Versions = dict[str, str]

_STARTED = time.time()
# The version of each module when it was first seen, beside its spec, which a reload replaces.
_seen: dict[str, tuple[object, str | None]] = {}


def modules() -> Versions:
    """Return the versions of the user's imported modules."""
    for name, module in sys.modules.copy().items():
        attributes = _attributes(module)
        spec, file = attributes.get("__spec__"), attributes.get("__file__")
        if name not in _seen or _seen[name][0] is not spec:
            own = name not in ("__main__", "__mp_main__") and _is_own(file) and not is_library(name)
            _seen[name] = spec, _loaded_version(str(file)) if own else None
    return {
        name: version for name, (_, version) in _seen.items() if version and name in sys.modules
    }


def main() -> Versions:
    """Return the version of the script, or those of a notebook's functions and classes."""
    namespace = vars(sys.modules["__main__"])
    if _is_own(namespace.get("__file__")):
        return {"__main__": _script_version(namespace["__file__"])}
    return {
        f"__main__:{name}": Fingerprint(value, with_globals=False).digest
        for name, value in namespace.copy().items()
        if isinstance(value, FunctionType | type) and value.__module__ == "__main__"
    }


def on_disk(name: str) -> str:
    """Return the version that an import of a module would load, or "" if there is none."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return ""
    return _version(spec.origin) if spec and spec.origin and spec.has_location else ""


def libraries() -> list[str]:
    """Identify Python, egd, and the installed packages by the installers' lists of their files."""
    folders = map(Path, filter(is_installed, set(sys.path)))
    files = [record for folder in folders for record in folder.glob("*.dist-info/RECORD")]
    files += Path(__file__).parents[1].rglob("*.py")  # egd may be run from a checkout
    return [sys.version, sys.modules["egd"].__version__, *sorted(map(_version, files))]


def last_edit() -> float:
    """Return when any of the user's imported modules was last written."""
    files = (_attributes(sys.modules.get(name)).get("__file__") for name in modules())
    return max((os.path.getmtime(str(file)) for file in files if _is_own(file)), default=0)


def _attributes(module: object) -> dict[str, object]:
    """Look into a module without waking one that is imported lazily."""
    try:
        return object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}


def _is_own(file: object) -> bool:
    return isinstance(file, str) and not is_installed(file) and os.path.isfile(file)


def _version(file: str | Path) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:16]


def _loaded_version(file: str) -> str:
    """A file written since this process began may be newer than the code that was loaded from it.

    Its version then gets an ending that no other process will share.
    """
    return _version(file) + (uuid.uuid4().hex[:8] if os.path.getmtime(file) > _STARTED else "")


_script_version = functools.cache(_loaded_version)
