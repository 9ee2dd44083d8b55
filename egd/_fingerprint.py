"""A digest of a value, with the user's functions in it and the globals that they name.

A pickle will not do: it names a function without its code, and its bytes vary between processes.
"""

import copyreg
import functools
import hashlib
import importlib
import io
import re
import sys
import sysconfig
import threading
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np
from numba.extending import is_jitted

Value: TypeAlias = Any  # anything at all, told apart by its exact type

_ATOMS = (type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes)
_SEQUENCES: tuple[type, ...] = (tuple, list, type({}.keys()), type({}.values()), type({}.items()))
_HANDLES = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
# What Python notes in a class for its own use: these vary while the class's behaviour does not.
_BOOKKEEPING = re.compile(
    r"_abc_impl|__(annotat\w+|classdictcell|dataclass_fields|dict|doc|firstlineno|slotnames"
    r"|static_attributes|weakref)__"
)

_built: weakref.WeakKeyDictionary[object, bytes] = weakref.WeakKeyDictionary()


class Fingerprint:
    """Walks a value. Installed libraries are not entered: their parts count by name.

    Attributes
    ----------
    digest : str
        The same in every process for an unchanged value.
    imported : set of (module, name)
        What was reached in the user's modules, which another process imports for itself.
    opaque : list
        What could not be inspected. With any, the digest is never the same twice.
    """

    def __init__(self, value: object, *, with_globals: bool = True) -> None:
        self.imported: set[tuple[str, str]] = set()
        self.opaque: list[object] = []
        self._with_globals = with_globals
        # Each value is kept beside its digest, so that its id is not reused.
        self._seen: dict[int, tuple[object, bytes]] = {}
        self._jitted: list[Value] = []
        self._depth = 0
        self.digest = self._visit(value).hex()

    def recompile(self) -> None:
        """Bring the Numba functions in the value up to date with the globals that they froze."""
        for function in self._jitted:
            digest, home = self._visit(function), function.py_func.__globals__
            if not is_library(home.get("__name__", "__main__")) and _built.get(function) != digest:
                function.recompile()
                _built[function] = digest

    def _visit(self, value: Value) -> bytes:
        if type(value) in _ATOMS:
            return _hash(repr(value).encode())
        if id(value) not in self._seen:
            self._seen[id(value)] = value, _hash(b"cycle %d" % self._depth)
            self._depth += 1
            parts = map(self._visit, self._parts(value))
            self._seen[id(value)] = value, _hash(type(value).__name__.encode(), *parts)
            self._depth -= 1
            if is_jitted(value):
                self._jitted.append(value)  # after those that it calls
        return self._seen[id(value)][1]

    def _parts(self, value: Value) -> Iterable[object]:
        kind = type(value)
        if kind in (set, frozenset):
            return sorted(map(self._visit, value))
        if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            return [importlib.import_module("joblib").hash(value, coerce_mmap=True)]
        if kind in _SEQUENCES:
            return value
        if kind in (dict, MappingProxyType):
            return list(value.items())
        if kind is CodeType:  # without its file and lines, since moving it changes nothing
            return value.co_name, value.co_code, value.co_consts, value.co_names, value.co_varnames
        if kind is FunctionType:
            return self._function_parts(value)
        if _is_global_random(value):
            return [value.__qualname__]
        if kind is MethodType:
            return value.__func__, value.__self__
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, ModuleType):
            return self._named(vars(value), None) if _is_own_module(value) else [value.__name__]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return value.fget, value.fset, value.fdel
        if isinstance(value, weakref.ref):
            return [value()]
        if isinstance(value, _HANDLES) and not hasattr(value, "getvalue"):
            return [getattr(value, "name", None)]
        if str(kind.__module__).startswith("numba.") and hasattr(value, "__wrapped__"):
            # A compiled function's own state holds a random id and its compiled signatures.
            return value.__wrapped__, getattr(value, "targetoptions", None)
        if "torch" in sys.modules and sys.modules["torch"].is_tensor(value):
            # Its pickle holds its address.
            entries = value.detach().to_dense().cpu().flatten().clone()
            data = entries.view(sys.modules["torch"].uint8).numpy()
            return str(value.dtype), value.shape, value.requires_grad, data
        return self._pickled_parts(value)

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        namespace = function.__globals__
        home = sys.modules.get(namespace.get("__name__", ""))
        if home is not None and vars(home) is namespace and not _is_own_module(home):
            yield home.__name__, function.__code__.co_qualname
            if getattr(home, function.__name__, None) is function:
                return
        else:
            self._note(namespace, function.__qualname__)
            yield function.__code__
            if self._with_globals:
                names = _names(function.__code__)
                yield self._named(namespace, None if "globals" in names else names, note=False)
                # Those that it imports for itself may have been assigned to.
                modules = filter(_is_own_module, map(sys.modules.get, names))
                yield [self._named(vars(module), names) for module in modules]
        yield function.__defaults__, function.__kwdefaults__, vars(function)
        for cell in function.__closure__ or ():
            try:
                yield [cell.cell_contents]
            except ValueError:  # The enclosing function has not assigned it yet.
                yield []

    def _named(
        self, namespace: Mapping[str, object], names: list[str] | None, note: bool = True
    ) -> list[object]:
        """List a namespace's values of these names, or of all, and those of modules among them."""
        found: list[object] = []
        for name in sorted(n for n in namespace if n[:2] != "__") if names is None else names:
            if name not in namespace:
                continue
            value: Value = namespace[name]
            if names and _is_own_module(value) and not {"getattr", "vars"}.intersection(names):
                value = self._named(vars(value), [other for other in names if other != name])
            elif note:
                self._note(namespace, name)
            found.append((name, value))
        return found

    def _class_parts(self, cls: type) -> Iterable[object]:
        home = sys.modules.get(cls.__module__)
        # A library may also make a class for the user, as `make_dataclass` does.
        is_python = any(isinstance(member, FunctionType) for member in vars(cls).values())
        is_named = hasattr(home, cls.__qualname__.partition(".")[0])
        if is_library(cls.__module__) and (is_named or not is_python):
            return cls.__module__, cls.__qualname__
        self._note(getattr(home, "__dict__", {}), cls.__qualname__)
        members = sorted(item for item in vars(cls).items() if not _BOOKKEEPING.fullmatch(item[0]))
        return cls.__qualname__, type(cls), cls.__bases__, members

    def _pickled_parts(self, value: object) -> Iterable[object]:
        reducer = copyreg.dispatch_table.get(type(value))
        try:
            state = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            self.opaque.append(value)
            return [uuid.uuid4().hex]
        if isinstance(state, str):  # a global, which may wrap a function as `functools.cache` does
            home = getattr(value, "__module__", None)
            return state, home if is_library(home) else getattr(value, "__wrapped__", None)
        # The fourth and fifth entries iterate over a container's items.
        return type(value), [list(part) if isinstance(part, Iterator) else part for part in state]

    def _note(self, namespace: Mapping[str, object], qualname: str) -> None:
        module = str(namespace.get("__name__", "__main__"))
        importable = namespace.get("__spec__") and module in sys.modules and module != "__main__"
        if importable and "<" not in qualname:
            self.imported.add((module, qualname.partition(".")[0]))


def is_library(module: str | None) -> bool:
    """Tell whether a module is part of Python, of egd or of an installed package."""
    package = (module or "builtins").partition(".")[0]
    if package == "egd" or package in sys.builtin_module_names:
        return True
    if package == "__main__" or not issubclass(type(sys.modules.get(package)), ModuleType):
        return False
    top = object.__getattribute__(sys.modules[package], "__dict__")  # a lazy module stays asleep
    return is_installed(top.get("__file__") or next(iter(top.get("__path__", ())), ""))


@functools.cache
def is_installed(file: str) -> bool:
    path = Path(file)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _is_own_module(value: object) -> bool:
    return isinstance(value, ModuleType) and not is_library(value.__name__)


def _names(code: CodeType) -> list[str]:
    """List the names that code mentions. Those of attributes are among them, to no harm."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names.update(_names(constant))
        elif isinstance(constant, str) and {"eval", "exec", "import_module"} & names:
            names.update([constant, *re.findall(r"\w+", constant)])
    return sorted(name for name in names if name[:2] != "__")


def _is_global_random(value: object) -> bool:
    """Spot ``from random import seed``: a method of a state that differs in each process."""
    return callable(value) and any(
        getattr(sys.modules.get(module), getattr(value, "__name__", ""), None) is value
        for module in ("random", "numpy.random")
    )


def _hash(*chunks: bytes) -> bytes:
    return hashlib.sha256(b"".join(chunks)).digest()
