"""A digest of everything that decides what a function returns.

A pickle will not do: it names a function without its code, and its bytes vary between processes.
"""

import contextlib
import copyreg
import dis
import functools
import hashlib
import io
import sys
import sysconfig
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

_ATOMS = (type(None), type(...), type(NotImplemented), bool, int, float, complex, str)
_SEQUENCES: Any = (tuple, list, type({}.keys()), type({}.values()), type({}.items()))
_HANDLES = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
# What Python notes in a class for its own use: these vary while the class's behaviour does not.
_BOOKKEEPING = frozenset(
    {
        "__annotate_func__",
        "__annotations__",
        "__annotations_cache__",
        "__classdictcell__",
        "__dataclass_fields__",
        "__dict__",
        "__doc__",
        "__firstlineno__",
        "__slotnames__",
        "__static_attributes__",
        "__weakref__",
        "_abc_impl",
    }
)


class Fingerprint:
    """Walk an object, the user's code that it reaches, and the values which that code reads.

    Installed libraries are not entered: they count by their version and the defining file.

    Attributes
    ----------
    digest : str
        The same in every process for an unchanged object.
    imported : set of (module, name)
        What was reached in the user's own modules, which another process imports for itself.
    """

    def __init__(self, value: Any) -> None:
        self.imported: set[tuple[str, str]] = set()
        # Each value is kept beside its digest, so that its id is not reused.
        self._seen: dict[int, tuple[Any, bytes]] = {}
        self._depth = 0
        self.digest = self._visit(value).hex()

    def _visit(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            return _hash([repr(value).encode()])
        if id(value) not in self._seen:
            self._seen[id(value)] = value, _hash([b"cycle %d" % self._depth])
            self._depth += 1
            self._seen[id(value)] = value, self._combine(value)
            self._depth -= 1
        return self._seen[id(value)][1]

    def _combine(self, value: Any) -> bytes:
        kind = type(value)
        if kind in (bytes, bytearray):
            return _hash([b"bytes", value])
        if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return _hash([f"array {value.dtype} {value.shape}".encode(), data])
        if kind in (set, frozenset):
            return _hash([b"set", *sorted(map(self._visit, value))])
        return _hash([kind.__name__.encode(), *map(self._visit, self._parts(value))])

    def _parts(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in _SEQUENCES:
            return value
        if _is_global_random(value):
            return value.__qualname__, _release(getattr(value, "__module__", None))
        if kind in (dict, MappingProxyType):
            return list(value.items())
        if kind is CodeType:
            return _code_parts(value)
        if kind is FunctionType:
            return self._function_parts(value)
        if kind is MethodType:
            return value.__func__, value.__self__
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, ModuleType):
            if _is_library(value.__name__):
                return _release(value.__name__)
            return [(n, self._attribute(value, n)) for n in _own_names(vars(value))]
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
            return _tensor_parts(value)
        return _state_parts(value)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        home = function.__globals__.get("__name__")
        module = sys.modules.get(home or "")
        at_home = module is not None and vars(module) is function.__globals__
        if at_home and _is_library(home):
            yield _release(home), function.__code__.co_qualname
            if getattr(module, function.__name__, None) is function:
                return
        else:
            if at_home:
                self._note(home, function.__qualname__)
            yield function.__code__
            yield list(self._globals(function.__code__, function.__globals__))
        yield function.__defaults__, function.__kwdefaults__, vars(function)
        for cell in function.__closure__ or ():
            try:
                yield [cell.cell_contents]
            except ValueError:  # The enclosing function has not assigned it yet.
                yield []

    def _globals(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
        """Yield the globals that the code reads and the modules that it imports."""
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, names = steps[at - 2].argval, steps[at - 1].argval
                with contextlib.suppress(ImportError):
                    module = __import__(step.argval, namespace, None, names, level)
                    yield [self._attribute(module, name) for name in names] if names else module
            elif step.opname not in ("LOAD_GLOBAL", "LOAD_NAME"):
                continue
            elif step.argval in namespace:
                yield step.argval, self._follow(namespace[step.argval], steps[at + 1 :])
            elif step.argval in ("globals", "eval", "exec"):
                yield [(name, namespace[name]) for name in _own_names(namespace)]
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self._globals(constant, namespace)

    def _follow(self, value: Any, steps: list[dis.Instruction]) -> Any:
        """Resolve ``module.name``, so that the rest of a user's module does not count."""
        for step in steps:
            is_own = isinstance(value, ModuleType) and not _is_library(value.__name__)
            if not is_own or step.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
                break
            value = self._attribute(value, step.argval)
        return value

    def _attribute(self, module: ModuleType, name: str) -> Any:
        if _is_library(module.__name__):
            return module
        self._note(module.__name__, name)
        return getattr(module, name, None)

    def _class_parts(self, cls: type) -> Iterable[Any]:
        if _is_library(cls.__module__) and _is_named(cls):
            return _release(cls.__module__), cls.__qualname__
        self._note(cls.__module__, cls.__qualname__)
        members = sorted(item for item in vars(cls).items() if item[0] not in _BOOKKEEPING)
        return cls.__qualname__, type(cls), cls.__bases__, members

    def _note(self, module: Any, qualname: str) -> None:
        importable = getattr(sys.modules.get(module), "__spec__", None) is not None
        if importable and module != "__main__" and "<" not in qualname:
            self.imported.add((module, qualname.partition(".")[0]))


def _hash(chunks: Iterable[Any]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(b"%d:" % len(chunk))
        digest.update(chunk)
    return digest.digest()


def _code_parts(code: CodeType) -> Iterable[Any]:
    """Leave out the file and the line numbers: moving a function does not change it."""
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return code.co_name, code.co_code, code.co_consts, code.co_exceptiontable, arguments, names


def _tensor_parts(tensor: Any) -> Iterable[Any]:
    """Take a PyTorch tensor by its entries, since its pickle holds its address."""
    entries = tensor.detach().to_dense().cpu().flatten().clone().view(sys.modules["torch"].uint8)
    return str(tensor.dtype), tensor.shape, tensor.requires_grad, entries.numpy()


def _state_parts(value: Any) -> Iterable[Any]:
    """Take any other object apart as pickle would."""
    if isinstance(value, functools.cached_property):
        return [value.func]
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        state: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise TypeError(
            f"cache cannot tell whether {value!r}, which the function or the grid uses, has "
            "changed, since it cannot be pickled: create it inside the function, or drop cache"
        ) from error
    if isinstance(state, str):
        return state, _release(getattr(value, "__module__", None)), _wrapped(value)
    # The fourth and fifth entries iterate over a container's items.
    return type(value), [list(part) if isinstance(part, Iterator) else part for part in state]


def _wrapped(value: Any) -> Any:
    """Return the user's function behind a wrapper such as `functools.cache`."""
    is_library = _is_library(getattr(value, "__module__", None))
    return None if is_library else getattr(value, "__wrapped__", None)


def _is_global_random(value: Any) -> bool:
    """Spot ``from random import seed``: a method of a state that differs in each process."""
    return callable(value) and any(
        getattr(sys.modules.get(module), getattr(value, "__name__", ""), None) is value
        for module in ("random", "numpy.random")
    )


def _own_names(namespace: dict[str, Any]) -> list[str]:
    return sorted(name for name in namespace if not name.startswith("__"))


def _is_named(cls: type) -> bool:
    """Tell a library's own class from one that it made for the user, as `make_dataclass` does."""
    is_python = any(isinstance(member, FunctionType) for member in vars(cls).values())
    return not is_python or hasattr(sys.modules.get(cls.__module__), cls.__qualname__.split(".")[0])


def _is_library(module: str | None) -> bool:
    """Tell whether a module is part of Python, of egd or of an installed package."""
    package = (module or "builtins").partition(".")[0]
    if package == "egd" or package in sys.builtin_module_names:
        return True
    if package == "__main__" or package not in sys.modules:
        return False
    top = vars(sys.modules[package])
    return _is_installed(top.get("__file__") or next(iter(top.get("__path__", ())), ""))


@functools.cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _release(module: str | None) -> tuple[Any, ...]:
    """Identify the installed code of a module."""
    if module is None or not _is_library(module):
        return (module,)
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return module, sys.version_info[:2]
    version = str(getattr(sys.modules[package], "__version__", ""))
    if package == "egd":
        return module, version, _sources_digest()
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module, version, _file_digest(file) if file.endswith(".py") else None


@functools.cache
def _file_digest(file: str | Path) -> bytes:
    return _hash([Path(file).read_bytes()])


@functools.cache
def _sources_digest() -> bytes:
    """Cover all of egd: a checkout changes while its version number does not."""
    return _hash(map(_file_digest, sorted(Path(__file__).parents[1].rglob("*.py"))))
