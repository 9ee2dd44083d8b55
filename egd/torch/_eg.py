"""The signed rule with a numeric step size, and the count of the steps that it skips."""

import warnings

import torch
from torch.optim.optimizer import ParamsT

from egd._types import Settings
from egd.torch._base import Optimizer, is_trained
from egd.torch._batch import Entry
from egd.torch._step import Step


class EG(Optimizer):
    r"""The signed exponentiated gradient rule of `egd.EG`, with a numeric step size.

    Each weight is a difference :math:`w = w^+ - w^-` with :math:`w^+ w^- = m^2`, and a step is

    .. math:: w^+ \leftarrow w^+ e^{-a g}, \qquad w^- \leftarrow w^- e^{a g}.

    The two halves are derived from the parameter at every step. So training starts from the
    model's own weights, and follows them when they are loaded, pruned or clipped from outside.

    Parameters
    ----------
    params : iterable
        Tensors, named tensors or parameter groups, as for any optimizer. A group can set any of
        the options below.
    lr : float
        The step size :math:`a`.
    magnitude : float
        The scale :math:`m`. A weight well below it moves as under SGD with the rate
        ``2 * magnitude * lr``; one well above it moves in proportion to its size.
    weight_decay : float, default 0
        Adds ``weight_decay * w`` to the gradient, as in `torch.optim.SGD`.
    maximize : bool, default False
        Ascend the objective instead.
    foreach : bool, optional
        By default, small tensors that share a group, a device and a dtype are stepped together.
        False steps one at a time.
    fused : bool, default False
        Never wait for the device, so that ``torch.compile(fullgraph=True)`` can fuse the whole
        step, or a CUDA graph capture it. A step that would overflow is then skipped, with a
        warning, and counted in `skipped_steps`. Uncompiled, it is slower than the default.

    Notes
    -----
    For bfloat16 and float16 parameters the state holds a float32 copy, ``"master"``, so that steps
    too small for the parameter's precision still add up. Other parameters have no state.

    Examples
    --------
    >>> import torch
    >>> import egd.torch
    >>> w = torch.zeros(3, requires_grad=True)
    >>> optimizer = egd.torch.EG([w], lr=0.2, magnitude=0.1)
    >>> for _ in range(50):
    ...     optimizer.zero_grad()
    ...     (w - torch.tensor([1.0, 0.0, -2.0])).square().sum().backward()
    ...     optimizer.step()
    >>> w.detach().round(decimals=3)
    tensor([ 1.,  0., -2.])
    """

    _foreign_options = (*Optimizer._foreign_options, "betas", "eps")

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor,
        *,
        magnitude: float,
        weight_decay: float = 0.0,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool = False,
    ) -> None:
        defaults: Settings = {"lr": lr, "magnitude": magnitude, "maximize": maximize}
        defaults |= {"weight_decay": weight_decay, "foreach": foreach, "fused": fused}
        self._skips = _Skips()
        super().__init__(params, defaults)

    def __setstate__(self, state: Settings) -> None:
        super().__setstate__(state)
        self.__dict__.setdefault("_skips", _Skips())
        for options in self.defaults, *self.param_groups:  # those of version 0.1 lack these two
            options.update({"weight_decay": 0.0, "fused": False} | options)

    def add_param_group(self, param_group: Settings) -> None:
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        # Made inside a captured step, state would be reset at every replay.
        for param in filter(is_trained, group["params"]) if group["fused"] else ():
            self._state_of(param)
            self._skips.move_to(param.device)

    @property
    def skipped_steps(self) -> int:
        """How many steps ``fused=True`` has left out. Reading it waits for the device."""
        return int(self._skips.count)

    def _step(self) -> None:
        if all(group["fused"] for group in self.param_groups):
            self._skips.add(~self._gathered().take_without_waiting())
        else:
            super()._step()

    def _add(self, step: Step, number: int, param: torch.Tensor, state: Settings) -> None:
        group, master = self.param_groups[number], state.get("master")
        step.add(number, group, Entry(param, param.grad, master, None, None, group["magnitude"]))  # type: ignore[arg-type]


class _Skips:
    """Counts skipped steps on the device, and warns of them without waiting for it."""

    @torch.inference_mode(False)
    def __init__(self) -> None:
        self.count = torch.zeros((), dtype=torch.int64, device="cpu")
        self._host_count = self.count  # on a GPU, it lags by the steps that are still queued
        self._warned = False

    def move_to(self, device: torch.device) -> None:
        if device.type == "cuda" and device != self.count.device:
            self._host_count = self.count.cpu().pin_memory()
            self.count = self.count.to(device)

    def add(self, skipped: torch.Tensor) -> None:
        self.move_to(skipped.device)
        self.count.add_(skipped)
        if torch.compiler.is_compiling() or self._warned:
            return
        self._host_count.copy_(self.count, non_blocking=True)
        if self._host_count > 0:
            self._warned = True
            warnings.warn(
                "a step was skipped, since it would have left a weight that is not finite: check "
                "the data, lower lr, or clip the gradients. skipped_steps counts such steps",
                RuntimeWarning,
                stacklevel=5,
            )
