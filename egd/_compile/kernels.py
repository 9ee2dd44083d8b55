"""A learner's state together with its compiled entry points."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from egd._compile.jit import bind
from egd._compile.parcel import Parcel

Contents = TypeVar("Contents")


class Kernels(dict[Callable[..., Any], Callable[..., Any]], Generic[Contents]):
    """Maps a function to its compiled form, with a parcel of ``contents`` as its first argument.

    ``kernels[function](...)`` compiles for the types of its first call, which later calls must
    keep. A kernel and its parcel are looked up as one, and a learner takes new `Kernels` when its
    types change. So not even a signal handler can hand a kernel a parcel of the wrong types.
    """

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self._parcel: Parcel | None = None

    def refill(self, contents: Contents) -> None:
        """Replace the contents by others of the same types."""
        self.contents = contents
        if self._parcel is not None:
            self._parcel.refill(contents)

    def run_block(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Make one long call, with arguments of any types, and without the GIL."""
        parcel = self._packed()
        return bind(function, parcel, *arguments, release_gil=True)(parcel, *arguments)

    def __missing__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            parcel = self._packed()
            self[function] = functools.partial(bind(function, parcel, *arguments), parcel)
            return self[function](*arguments)

        return first_call

    def _packed(self) -> Parcel:
        if self._parcel is None:
            self._parcel = Parcel.of(self.contents)
            self._parcel.refill(self.contents)  # a handler may have run in the meantime
        return self._parcel
