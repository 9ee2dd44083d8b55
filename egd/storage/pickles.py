"""The parts of a pickle: compressed arrays, and coders as their settings.

Stored pickles name `unpack`, so it stays where it is.
"""

import copy
import functools
import io
from typing import Any

from egd._types import Arrays
from egd.storage import archive, old_pickles, registry

State = dict[str, Any]  # of a pickle


class Packed(Arrays):
    """A snapshot, which a pickle holds in a checkpoint's form and a deep copy takes as it is."""

    def __reduce__(self) -> tuple[object, ...]:
        objects, file = self._objects(), io.BytesIO()
        archive.write(file, {}, {k: array for k, array in self.items() if k not in objects})
        return unpack, (file.getvalue(), objects)

    def __deepcopy__(self, memo: dict[int, object]) -> Arrays:
        return self | copy.deepcopy(self._objects(), memo)

    def _objects(self) -> Arrays:
        """Return what only a pickle can hold, from the state of a user's updater."""
        return {name: array for name, array in self.items() if not archive.can_hold(name, array)}


def unpack(data: bytes, objects: Arrays) -> Arrays:
    return archive.read(io.BytesIO(data), "this pickle")[2] | objects


class Pickled:
    """Base of the coders, which are pickled as what `registry.register` asks of them."""

    def __getstate__(self) -> State:
        kind = registry.built_in(type(self))
        saved = kind._saved(self)
        internal = vars(kind._from_saved(dict(saved)))
        own = {
            name: item
            for name, item in vars(self).items()
            if name not in internal
            and not isinstance(getattr(kind, name, None), functools.cached_property)
        }
        return {"format": archive.VERSION, "settings": saved, "own": own}

    def __setstate__(self, state: State) -> None:
        kind = registry.built_in(type(self))
        if "_n_features" in state:
            state = old_pickles.coder(kind.__name__, state)
        archive.check_version(state["format"], "this pickle")
        vars(self).update(vars(kind._from_saved(dict(state["settings"]))) | state["own"])
