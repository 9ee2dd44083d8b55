"""One step over tensors of any kind: every weight moves, or none does."""

import functools
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import torch
from torch.torch_version import TorchVersion

from egd._types import Settings
from egd.torch import _sliced
from egd.torch._batch import TINY, Adam, Batch

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh

Result = TypeVar("Result")


class Entry(NamedTuple):
    """One parameter's part in a step."""

    tensors: list[Any]  # as in `Batch.columns`, with None for those that it has not
    magnitude: float
    adam: Adam | None


class Step:
    """Turns parameters into batches of plain dense tensors, checks them, and then writes."""

    def __init__(self, groups: list[tuple[Settings, list[Entry]]]) -> None:
        self._n_weights = 0
        # The entries that a sparse gradient reaches: their source, their places, and a copy.
        self._copies: list[tuple[torch.Tensor, tuple[torch.Tensor, ...], torch.Tensor]] = []
        self._meshes: list[DeviceMesh] = []
        batches = [batch for group in groups for batch in self._gather(*group)]
        self.batches = [Batch(*batch[:-2], self._n_weights, batch.adam) for batch in batches]

    def _gather(self, group: Settings, entries: list[Entry]) -> list[Batch]:
        batches: dict[object, Batch] = {}
        options = group["lr"], float(group["weight_decay"]), bool(group["maximize"])
        for i, (tensors, magnitude, adam) in enumerate(entries):
            if hasattr(tensors[0], "device_mesh"):
                tensors = self._local(tensors)
            self._n_weights += tensors[0].numel()
            if tensors[1].is_sparse:
                tensors = self._dense(tensors, everywhere=bool(group["weight_decay"]))
            param, gradient = tensors[:2]
            if not gradient.numel():
                continue
            key = param.device, param.dtype, gradient.dtype, adam, group["foreach"] is False and i
            if key not in batches:
                fused = bool(group.get("fused")) and param.is_cuda and adam is None
                batches[key] = Batch([], [], [], [], [], [], *options, fused, 0, adam)
            batches[key].magnitudes.append(float(magnitude))
            for column, tensor in zip(batches[key].columns(), tensors, strict=True):
                if tensor is not None:
                    column.append(tensor)
        return list(batches.values())

    def check(self) -> torch.Tensor:
        """Return the verdict on the whole step, over all the ranks that share its weights."""
        verdicts = [_call(_check, _check_operator, batch) for batch in self.batches]
        least = verdicts[0] if verdicts else torch.tensor(TINY, dtype=torch.int32, device="cpu")
        for verdict in verdicts[1:]:
            on_gpus = least.is_cuda and verdict.is_cuda  # a CPU scalar mixes with any device
            least = torch.minimum(least, verdict.to(least.device) if on_gpus else verdict)
        for mesh in self._meshes:
            from torch.distributed.tensor import DTensor, Partial

            local, placements = least.to(mesh.device_type), [Partial("min")] * mesh.ndim
            least = DTensor.from_local(local, mesh, placements, run_check=False).full_tensor()
        return least

    def apply(self, verdict: torch.Tensor) -> None:
        """Write the new weights, unless the verdict is that some overflow."""
        for batch in self.batches:
            _call(_apply, _apply_operator, batch, verdict)
        for source, where, copy in self._copies:
            source[where] = copy

    def _local(self, tensors: list[Any]) -> list[Any]:
        """Return this rank's shards of DTensors."""
        param, gradient, *state = tensors
        if param.device_mesh not in self._meshes:
            self._meshes.append(param.device_mesh)
        if gradient.placements != param.placements:  # as when it is still a partial sum
            gradient = gradient.redistribute(placements=param.placements)
        return [None if each is None else each.to_local() for each in (param, gradient, *state)]

    def _dense(self, tensors: list[Any], everywhere: bool) -> list[Any]:
        """Fill a sparse gradient in, or else copy out its entries, which `apply` will put back."""
        param, gradient, *state = tensors
        if everywhere:
            return [param, gradient.to_dense(), *state]
        gradient = gradient.coalesce()
        where = tuple(gradient.indices())
        sources = [param, *state]
        copies = [None if source is None else source[where] for source in sources]
        pairs = zip(sources, copies, strict=True)
        self._copies += [(source, where, copy) for source, copy in pairs if source is not None]
        return [copies[0], gradient.values(), *copies[1:]]


@functools.cache
def kernel() -> ModuleType:
    """Return the fused kernel's module, or say what it lacks."""
    found = importlib.util.find_spec("triton") and importlib.import_module("triton").__version__
    # 3.2 cannot compile the kernel, and 3.3 would round its float64 arguments to float32.
    if not found or TorchVersion(found) < "3.4":
        raise RuntimeError(
            f"fused=True on CUDA needs Triton 3.4 or later, found {found or 'none'}: install a "
            "CUDA build of PyTorch 2.8 or later for Linux, which brings it, or pass fused=False"
        )
    from egd.torch import _fused

    return _fused


def check_capture() -> None:
    """Raise if a CUDA graph is being captured, and this PyTorch cannot pin memory meanwhile."""
    if torch.cuda.is_current_stream_capturing() and TorchVersion(torch.__version__) < "2.11":
        raise RuntimeError(
            f"capturing a fused step in a CUDA graph needs PyTorch 2.11 or later, found "
            f"{torch.__version__}: upgrade it, or call step outside the graph"
        )


def _check(batch: Batch) -> torch.Tensor:
    if batch.fused:
        check_capture()
    return (kernel() if batch.fused else _sliced).check(batch)


def _apply(batch: Batch, verdict: torch.Tensor) -> None:
    (kernel() if batch.fused else _sliced).apply(batch, verdict)


# To torch.compile each pass is one opaque operator, so there is no loop to unroll or recompile.
_SCHEMA = (
    "Tensor{0}[] params, Tensor[] gradients, Tensor{1}[] masters, Tensor[] means, "
    "Tensor[] squares, float[] magnitudes, Tensor lr, float weight_decay, "
    "bool maximize, bool fused, int n_weights"
)
_check_operator = torch.library.custom_op(
    "egd::check",
    lambda *fields: _check(Batch(*fields)),
    mutates_args=(),
    schema=f"({_SCHEMA.format('', '')}) -> Tensor",
)
_apply_operator = torch.library.custom_op(
    "egd::apply",
    lambda *fields: _apply(Batch(*fields[:-1]), fields[-1]),
    mutates_args=("params", "masters"),
    schema=f"({_SCHEMA.format('(a!)', '(b!)')}, Tensor verdict) -> ()",
)


def _fake_verdict(batch: Batch) -> torch.Tensor:
    device = batch.params[0].device if batch.fused else "cpu"
    return torch.empty((), dtype=torch.int32, device=device)


_check_operator.register_fake(lambda *fields: _fake_verdict(Batch(*fields)))


def _call(
    function: Callable[..., Result], operator: Callable[..., Result], batch: Batch, *more: object
) -> Result:
    if not torch.compiler.is_compiling():
        return function(batch, *more)  # the operator's dispatch can take longer than the kernel
    lr = batch.lr
    if not isinstance(lr, torch.Tensor):
        # As a product, a scheduler's changing number does not compile the step again each time.
        lr = lr * torch.ones((), dtype=torch.float64, device=batch.params[0].device)
    return operator(*batch[:6], lr, *batch[7:-1], *more)
