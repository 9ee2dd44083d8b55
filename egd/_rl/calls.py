"""The kernels that Python calls at every step."""

import functools
from collections.abc import Callable
from typing import Any

from egd._compile.jit import bind
from egd._compile.parcel import Parcel


class Calls(dict[Callable[..., Any], Callable[..., Any]]):
    """Maps a function to its compiled form, with a parcel of ``contents`` as its first argument.

    A kernel and its parcel are looked up as one, and a learner takes a new `Calls` when its types
    change. So not even a signal handler can hand a kernel a parcel of the wrong types.
    """

    def __init__(self, contents: Any) -> None:
        self.contents = contents
        self.parcel: Parcel | None = None

    def refill(self, contents: Any) -> None:
        """Replace the contents by others of the same types."""
        self.contents = contents
        if self.parcel is not None:
            self.parcel.refill(contents)

    def __missing__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            if self.parcel is None:
                self.parcel = Parcel.of(self.contents)
                self.parcel.refill(self.contents)  # a handler may have run in the meantime
            kernel = bind(function, self.parcel, *arguments)
            self[function] = functools.partial(kernel, self.parcel)
            return self[function](*arguments)

        return first_call
