"""One step over tensors of any kind: every weight moves, or none does."""

import math
from typing import TYPE_CHECKING, Any

import torch

from egd._types import Settings
from egd.torch import _looped, _rule
from egd.torch._batch import Adam, Batch, Entry

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh


class Step:
    """Gathers parameters into batches of plain dense tensors, checks them, and then writes."""

    def __init__(self) -> None:
        self.batches: dict[object, Batch] = {}
        self._n_weights = 0
        # For each sparse gradient: the parameter's entry, the places that it reaches, and a copy.
        self._copies: list[tuple[Entry, tuple[torch.Tensor, ...], Entry]] = []
        self._meshes: list[DeviceMesh] = []

    def add(
        self, number: int, group: Settings, entry: Entry, adam: Adam | None = None, scale: float = 1
    ) -> None:
        """Take in a parameter of the group with this number. ``scale`` multiplies its ``lr``."""
        if hasattr(entry.param, "device_mesh"):
            entry = self._local(entry)
        self._n_weights += entry.param.numel()
        if entry.gradient.is_sparse and group["weight_decay"]:
            entry = entry._replace(gradient=entry.gradient.to_dense())
        elif entry.gradient.is_sparse:
            gradient, whole = entry.gradient.coalesce(), entry._replace(gradient=None)  # type: ignore[arg-type]
            where = tuple(gradient.indices())
            entry = whole.part(where)._replace(gradient=gradient.values())
            self._copies.append((whole, where, entry))
        param, sign = entry.param, -1.0 if group["maximize"] else 1.0
        if param.numel() and not param.is_meta:
            alone = len(self.batches) if group["foreach"] is False else None
            key = number, alone, param.device, param.dtype, entry.gradient.dtype, adam, scale
            if key not in self.batches:
                decay = sign * float(group["weight_decay"])
                self.batches[key] = Batch([], -sign * scale * group["lr"], decay, adam)
            self.batches[key].entries.append(entry)

    def take(self) -> bool:
        """Take the step unless it would overflow, and say whether it was taken."""
        bounds = [(batch, _rule.largest_exponent(batch)) for batch in self.batches.values()]
        if not self._all_fit([batch for batch, bound in bounds if bound == math.inf]):
            return False
        for batch, bound in bounds:
            if bound <= 1 and _looped.takes(batch):
                _looped.apply(batch)
                continue
            for piece in batch.pieces(self._n_weights):
                _rule.apply(piece, bound)
        self._put_back()
        return True

    def take_without_waiting(self) -> torch.Tensor:
        """Do the same with no branch on any tensor, so that the answer may stay on the device."""
        fits = self._all_fit(list(self.batches.values()))
        for batch in self.batches.values():
            for piece in batch.pieces(self._n_weights):
                _rule.apply(piece, only_if=fits)
        self._put_back()
        return fits

    def _all_fit(self, batches: list[Batch]) -> torch.Tensor:
        """Try the step on some batches, and agree with all the ranks that share its weights."""
        flags = [_rule.fits(piece) for batch in batches for piece in batch.pieces(self._n_weights)]
        flags = flags or [torch.ones((), dtype=torch.bool, device="cpu")]
        fits = torch.stack([flag.to(flags[0].device) for flag in flags]).all()
        for mesh in self._meshes:
            from torch.distributed.tensor import DTensor, Partial

            local, placements = fits.to(mesh.device_type, torch.int32), [Partial("min")] * mesh.ndim
            fits = DTensor.from_local(local, mesh, placements, run_check=False).full_tensor() > 0
        return fits

    def _put_back(self) -> None:
        for whole, where, part in self._copies:
            for tensor, copy in zip(whole[:-1], part[:-1], strict=True):
                if tensor is not None:
                    tensor[where] = copy  # type: ignore[assignment]

    def _local(self, entry: Any) -> Entry:  # noqa: ANN401
        """Return this rank's shards of DTensors."""
        param, gradient, *state, magnitude = entry
        if param.device_mesh not in self._meshes:
            self._meshes.append(param.device_mesh)
        if gradient.placements != param.placements:  # as when it is still a partial sum
            gradient = gradient.redistribute(placements=param.placements)
        shards = [None if each is None else each.to_local() for each in (param, gradient, *state)]
        return Entry._make([*shards, magnitude])
