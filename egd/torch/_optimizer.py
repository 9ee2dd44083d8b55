"""The optimizer: its options, its state, and what becomes of a step that would overflow."""

import math
import numbers
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch

from egd._errors import DivergenceError
from egd.torch._batch import OVERFLOWS
from egd.torch._step import Step, kernel

# Options that a state dict or a pickle from version 0.1 does not have.
_NEWER_OPTIONS = {"weight_decay": 0.0, "fused": False}
# A group may hold any key, but these ask for something that other optimizers do.
_FOREIGN_OPTIONS = (
    *("momentum", "dampening", "nesterov", "betas", "eps", "amsgrad", "alpha", "centered", "rho"),
    *("lr_decay", "decoupled_weight_decay", "capturable", "differentiable"),
)


class EG(torch.optim.Optimizer):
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
        Step CUDA tensors in one kernel, and never wait for the device, so that `step` can be
        captured in a CUDA graph or by ``torch.compile(fullgraph=True)``. A step that would
        overflow is then skipped, with a warning, and counted in `skipped_steps`. On CUDA
        it needs Triton 3.4, and its capture in a CUDA graph needs PyTorch 2.11.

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

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | torch.Tensor,
        *,
        magnitude: float,
        weight_decay: float = 0.0,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool = False,
    ) -> None:
        defaults: dict[str, Any] = {"lr": lr, "magnitude": magnitude, "maximize": maximize}
        defaults |= {"weight_decay": weight_decay, "foreach": foreach, "fused": fused}
        self._skips = _Skips()
        super().__init__(params, _checked(defaults))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.__dict__.setdefault("_skips", _Skips())
        for options in self.defaults, *self.param_groups:
            options.update(_NEWER_OPTIONS | options)

    @property
    def skipped_steps(self) -> int:
        """How many steps ``fused=True`` has left out. Reading it waits for the device."""
        return int(self._skips.count)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add a group of parameters, with its own options.

        Parameters
        ----------
        param_group : dict
            The tensors under ``"params"``, and the options that differ from the defaults.
        """
        super().add_param_group(param_group)
        # The base class has now filled in the defaults. A group that is refused must not stay.
        group = _checked(self.param_groups.pop())
        trained = [param for param in group["params"] if not _is_frozen(param)]
        for param in trained:
            _check_param(param)
        if group["fused"] and any(param.is_cuda for param in trained):
            kernel()
        _warn_of_foreign_options(group)
        self.param_groups.append(group)
        if group["fused"]:  # made inside a captured step, state would be reset at every replay
            for param in trained:
                self._master(param)
                self._skips.move_to(param.device)

    def state_dict(self) -> dict[str, Any]:
        """Return the options and the state, as for any optimizer.

        Returns
        -------
        dict
            If any parameter has state, each that is not frozen has an entry, which may be empty.
        """
        trained = [p for group in self.param_groups for p in group["params"] if not _is_frozen(p)]
        if any(param.element_size() < 4 for param in trained) or self.state:
            for param in trained:  # torch.distributed.checkpoint wants all of them or none
                self.state.setdefault(param, {})
                self._master(param)
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the options and the state, before or after the model's weights.

        Parameters
        ----------
        state_dict : dict
            What ``state_dict()`` returned.
        """
        masters = {}

        def read(_: Any, saved: dict[str, Any]) -> dict[str, Any]:
            groups = list(saved["param_groups"])
            for i, (old, new) in enumerate(zip(self.param_groups, groups, strict=False)):
                groups[i] = {name: old[name] for name in _NEWER_OPTIONS} | new
                for param, key in zip(old["params"], new["params"], strict=False):
                    if (master := saved["state"].get(key, {}).get("master")) is not None:
                        masters[param] = master.to(param.device, torch.float32, copy=True)
            return saved | {"param_groups": groups}

        def restore(_: Any) -> None:
            for param, master in masters.items():
                self.state[param]["master"] = master

        # The base class rounds the float32 copies to their parameters' dtypes. They are read
        # after the user's pre-hooks, and put back before the post-hooks.
        with (
            self.register_load_state_dict_pre_hook(read),
            self.register_load_state_dict_post_hook(restore, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, dense or sparse.

        Parameters
        ----------
        closure : callable, optional
            Computes the loss and its gradients, and returns the loss.

        Returns
        -------
        Tensor or None
            The closure's loss.

        Raises
        ------
        DivergenceError
            If a weight would become infinite or NaN, unless every group is fused. No parameter
            is changed then.
        """
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            step = self._prepare()
            verdict = step.check()
            if all(group["fused"] for group in self.param_groups):
                self._skips.add(verdict == OVERFLOWS)
            elif verdict == OVERFLOWS:
                raise DivergenceError(_cause(step))
            step.apply(verdict)
        return loss

    def _prepare(self) -> Step:
        groups = []
        for group in self.param_groups:
            if not torch.compiler.is_compiling():  # the options may have been assigned since
                _checked_number("magnitude", group["magnitude"], zero=False)
                _checked_number("weight_decay", group["weight_decay"], zero=True)
                _warn_of_foreign_options(group)
            # A parameter that is listed twice takes one step.
            params = list({id(p): p for p in group["params"] if p.grad is not None}.values())
            groups.append((group, params, [self._master(param) for param in params]))
        return Step(groups)

    def _master(self, param: torch.Tensor) -> torch.Tensor | None:
        """Return the float32 copy of a half-precision parameter, made or moved if need be."""
        _check_param(param)  # it may have been frozen when it was added
        if param.element_size() >= 4:
            return None
        state = self.state[param]
        master = state.get("master")
        if master is None or master.shape != param.shape:
            master = state["master"] = param.detach().float()
        elif master.device != param.device:
            master = state["master"] = master.to(param.device)
        return master


class _Skips:
    """Counts skipped steps on the device, and warns of them without waiting for it."""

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
                stacklevel=4,
            )


def _cause(step: Step) -> str:
    if all(gradient.isfinite().all() for batch in step.batches for gradient in batch.gradients):
        return (
            "the step would leave a weight that is not finite, and was not taken: "
            "lower lr, or clip the gradients"
        )
    return (
        "a gradient holds NaN or infinity, so the step was not taken: check the data, or lower lr"
    )


def _is_frozen(param: torch.Tensor) -> bool:
    # A bare tensor that is not a Parameter may be given its gradient by hand.
    integral = not (param.is_floating_point() or param.is_complex())
    return not param.requires_grad and (integral or isinstance(param, torch.nn.Parameter))


def _check_param(param: torch.Tensor) -> None:
    if not param.is_floating_point() or param.layout != torch.strided:
        raise TypeError(
            "params that are not frozen must be dense tensors of real floating-point numbers, "
            f"got one of {param.dtype} with layout {param.layout}"
        )


def _warn_of_foreign_options(group: dict[str, Any]) -> None:
    for name in _FOREIGN_OPTIONS:
        if group.get(name):
            advice = ": pass fused=True" if name == "capturable" else ""
            warnings.warn(
                f"egd.torch.EG has no option {name!r}, and ignores it{advice}", stacklevel=2
            )


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    lr = _checked_number("lr", options["lr"], zero=True)
    # Plain floats, since torch.load refuses NumPy's. Schedulers update a tensor lr in place.
    options["lr"] = options["lr"] if isinstance(options["lr"], torch.Tensor) else lr
    options["magnitude"] = _checked_number("magnitude", options["magnitude"], zero=False)
    options["weight_decay"] = _checked_number("weight_decay", options["weight_decay"], zero=True)
    return options


def _checked_number(name: str, value: Any, *, zero: bool) -> float:
    number = value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        bound = "at least 0" if zero else "above 0"
        raise ValueError(f"{name} must be finite and {bound}, got {value!r}")
    return float(number)
