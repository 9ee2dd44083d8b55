"""One step over tensors of any kind: every weight moves, or none does."""

import functools
import importlib.util
from types import ModuleType
from typing import Any

import torch
from torch.torch_version import TorchVersion

from egd.torch import _sliced
from egd.torch._batch import SMALL, Batch


class Step:
    """Turns parameters into batches of plain dense tensors, checks them, and then writes."""

    def __init__(self, groups: list[tuple[dict[str, Any], list[Any], list[Any]]]) -> None:
        """Take each group, its parameters that have a gradient, and their masters or None."""
        self._n_weights = 0
        self._copies: list[tuple[torch.Tensor, Any, torch.Tensor]] = []  # source, where, copy
        self._meshes: list[Any] = []
        fields = [each for group in groups for each in self._gather(*group)]
        self.batches = [Batch(*each, self._n_weights) for each in fields]  # type: ignore[call-arg]

    def _gather(self, group: dict[str, Any], params: list[Any], masters: list[Any]) -> list[Any]:
        columns: dict[Any, tuple[list[Any], list[Any], list[Any]]] = {}
        for i, (param, master) in enumerate(zip(params, masters, strict=True)):
            gradient = param.grad
            if hasattr(param, "device_mesh"):
                param, gradient, master = self._local(param, gradient, master)
            self._n_weights += param.numel()
            if gradient.is_sparse:
                if group["weight_decay"]:  # which moves every weight
                    gradient = gradient.to_dense()
                else:
                    gradient = gradient.coalesce()
                    where, gradient = tuple(gradient.indices()), gradient.values()
                    param, master = self._copy(param, where), self._copy(master, where)
            if not gradient.numel():
                continue
            key = param.device, param.dtype, gradient.dtype, group["foreach"] is False and i + 1
            if key not in columns:
                columns[key] = [], [], []
            columns[key][0].append(param)
            columns[key][1].append(gradient)
            if master is not None:
                columns[key][2].append(master)
        magnitude, decay = float(group["magnitude"]), float(group["weight_decay"])
        options = group["lr"], magnitude, decay, bool(group["maximize"])
        return [
            (*tensors, *options, bool(group["fused"]) and key[0].type == "cuda")
            for key, tensors in columns.items()
        ]

    def check(self) -> torch.Tensor:
        """Return the verdict on the whole step, over all the ranks that share its weights."""
        verdicts = [_call(_check, _check_operator, batch) for batch in self.batches]
        least = verdicts[0] if verdicts else torch.tensor(SMALL, dtype=torch.int32, device="cpu")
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

    def _local(self, param: Any, gradient: Any, master: Any) -> tuple[Any, Any, Any]:
        """Return this rank's shards of DTensors."""
        if param.device_mesh not in self._meshes:
            self._meshes.append(param.device_mesh)
        if gradient.placements != param.placements:  # as when it is still a partial sum
            gradient = gradient.redistribute(placements=param.placements)
        return param.to_local(), gradient.to_local(), None if master is None else master.to_local()

    def _copy(self, source: Any, where: Any) -> Any:
        """Return the entries at ``where``, which `apply` will put back."""
        if source is None:
            return None
        self._copies.append((source, where, source[where]))
        return self._copies[-1][2]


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
    "Tensor{0}[] params, Tensor[] gradients, Tensor{1}[] masters, Tensor lr, float magnitude, "
    "float weight_decay, bool maximize, bool fused, int n_weights"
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


@_check_operator.register_fake
def _(*fields: Any) -> torch.Tensor:
    batch = Batch(*fields)
    return torch.empty(
        (), dtype=torch.int32, device=batch.params[0].device if batch.fused else "cpu"
    )


def _call(function: Any, operator: Any, batch: Batch, *more: Any) -> Any:
    if not torch.compiler.is_compiling():
        return function(batch, *more)  # the operator's dispatch can take longer than the kernel
    lr = batch.lr
    if not isinstance(lr, torch.Tensor):
        # As a product, a scheduler's changing number does not compile the step again each time.
        lr = lr * torch.ones((), dtype=torch.float64, device=batch.params[0].device)
    return operator(*batch[:3], lr, *batch[4:], *more)
