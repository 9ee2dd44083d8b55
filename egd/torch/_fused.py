# ruff: noqa: ANN001, ANN202 (Triton reads annotations as types of its own)
"""The step on CUDA: one Triton kernel over all of a batch's tensors, with no wait for the host."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from egd.torch._batch import FITS, Batch

_BLOCK = 2048  # weights for each program of the kernel
_ALIGNMENT = 16  # bytes in the widest load

# A CUDA graph reads its table from host memory at every replay.
_captured_tables: list[torch.Tensor] = []


def check(batch: Batch) -> torch.Tensor:
    """Return the verdict on the step, and write nothing."""
    verdict = torch.full((), FITS, dtype=torch.int32, device=batch.params[0].device)
    _launch(batch, verdict, write=False)
    return verdict


def apply(batch: Batch, verdict: torch.Tensor) -> None:
    """Write the new weights, unless the verdict is that some overflow."""
    _launch(batch, verdict.to(batch.params[0].device), write=True)
    torch.autograd.graph.increment_version(batch.params)


def _launch(batch: Batch, verdict: torch.Tensor, write: bool) -> None:
    param = batch.params[0]
    # For each tensor: its first program, its size, and the three addresses.
    rows: list[int] = []
    programs = 0
    copies: list[tuple[list[torch.Tensor], list[torch.Tensor]]] = []
    masters = batch.masters or batch.params
    for weights, gradient, master in zip(batch.params, batch.gradients, masters, strict=True):
        if not (weights.is_contiguous() and gradient.is_contiguous() and master.is_contiguous()):
            # In the weights' own order, a transposed or channels-last tensor needs no copy.
            order = sorted(range(weights.ndim), key=weights.stride, reverse=True)
            views = [tensor.permute(order) for tensor in (weights, gradient, master)]
            weights, gradient, master = dense = [view.contiguous() for view in views]
            copies.append((views, dense))
        size = weights.numel()
        rows += programs, size, weights.data_ptr(), gradient.data_ptr(), master.data_ptr()
        programs -= -size // _BLOCK
    with torch.cuda.device(param.device):
        table = torch.tensor(rows, dtype=torch.int64, device="cpu").pin_memory()
        if torch.cuda.is_current_stream_capturing():
            _captured_tables.append(table)
        lr = batch.lr
        if not isinstance(lr, torch.Tensor) or lr.is_cpu:
            lr = torch.full((), float(lr), dtype=torch.float64, device=param.device)
        _kernel[(programs,)](
            table.to(param.device, non_blocking=True),
            len(batch.params),
            verdict,
            lr.to(param.device),
            1.0 if batch.maximize else -1.0,
            batch.magnitudes[0],  # the whole group's
            batch.weight_decay,
            LARGEST=torch.finfo(param.dtype).max,
            PARAM=_triton_type(param),
            GRADIENT=_triton_type(batch.gradients[0]),
            MASTER=_triton_type(masters[0]),
            WRITE=write,
            BLOCK=_BLOCK,
            ALIGNMENT=_ALIGNMENT,
        )
    if write:
        for views, dense in copies:
            views[0].copy_(dense[0])
            if batch.masters:
                views[2].copy_(dense[2])


def _triton_type(tensor: torch.Tensor) -> tl.dtype:
    return getattr(tl, str(tensor.dtype).removeprefix("torch."))


@triton.jit(do_not_specialize=["n_tensors"])
def _kernel(  # type: ignore[no-untyped-def]
    table,
    n_tensors,
    verdict,
    lr,
    direction,
    magnitude: tl.float64,
    weight_decay: tl.float64,
    LARGEST: tl.constexpr,
    PARAM: tl.constexpr,
    GRADIENT: tl.constexpr,
    MASTER: tl.constexpr,
    WRITE: tl.constexpr,
    BLOCK: tl.constexpr,
    ALIGNMENT: tl.constexpr,
):
    """Step one block of one tensor. Without WRITE, only zero ``verdict`` if it would overflow."""
    if WRITE:  # noqa: SIM102 (decided when compiling)
        if tl.load(verdict) == 0:
            return
    program = tl.program_id(0)
    # Count the tensors that start at or before this program, many at a time.
    started = 0
    for first in range(0, n_tensors, 128):
        k = first + tl.arange(0, 128)
        starts = tl.load(table + 5 * k, mask=k < n_tensors, other=program + 1)
        started += tl.sum((starts <= program).to(tl.int32))
    row = table + 5 * (started - 1)
    offset = (program - tl.load(row)) * BLOCK
    left = tl.load(row + 1) - offset
    addresses = tl.load(row + 2), tl.load(row + 3), tl.load(row + 4)
    params = addresses[0].to(tl.pointer_type(PARAM)) + offset
    gradients = addresses[1].to(tl.pointer_type(GRADIENT)) + offset
    masters = addresses[2].to(tl.pointer_type(MASTER)) + offset
    rate = tl.load(lr).to(MASTER)
    options = rate * direction, (rate * weight_decay).to(MASTER), tl.full((), 2 * magnitude, MASTER)
    i = tl.arange(0, BLOCK)
    # The same call twice: only a whole, aligned block can be compiled to wide loads.
    if (left >= BLOCK) & ((addresses[0] | addresses[1] | addresses[2]) % ALIGNMENT == 0):
        _step_block(
            tl.multiple_of(params + i, ALIGNMENT),
            tl.multiple_of(gradients + i, ALIGNMENT),
            tl.multiple_of(masters + i, ALIGNMENT),
            i < BLOCK,
            options,
            verdict,
            LARGEST,
            WRITE,
        )
    else:
        _step_block(
            params + i, gradients + i, masters + i, i < left, options, verdict, LARGEST, WRITE
        )


@triton.jit
def _step_block(  # type: ignore[no-untyped-def]
    params, gradients, masters, mask, options, verdict, LARGEST: tl.constexpr, WRITE: tl.constexpr
):
    """The arithmetic of ``_sliced._stepped``."""
    rate, decay, twice_magnitude = options
    stored = tl.load(params, mask)
    w = stored.to(rate.dtype)
    if stored.dtype != rate.dtype:
        copy = tl.load(masters, mask)
        w = tl.where(copy.to(stored.dtype) == stored, copy, w)
    theta = rate * tl.load(gradients, mask).to(rate.dtype) - decay * w
    ratio = tl.abs(w) / twice_magnitude
    twice_smaller = twice_magnitude / (ratio + tl.sqrt(ratio * ratio + 1))
    new = w * libdevice.exp(tl.where(w < 0, -theta, theta)) + twice_smaller * libdevice.sinh(theta)
    if WRITE:
        tl.store(params, new.to(stored.dtype), mask)
        if stored.dtype != rate.dtype:
            tl.store(masters, new, mask)
    else:
        overflows = mask & ~(tl.abs(new) <= LARGEST)
        tl.store(verdict, 0, tl.max(overflows.to(tl.int32)) > 0)
