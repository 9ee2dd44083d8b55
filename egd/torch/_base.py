"""What the optimizers share: their options, their state, and a step that is whole or not taken."""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import TypeVar

import torch
from torch.optim.optimizer import ParamsT

from egd._errors import DivergenceError
from egd._types import Settings
from egd.torch._step import Step

Loss = TypeVar("Loss")


class Optimizer(torch.optim.Optimizer):
    """Moves each weight along its hyperbola, by the gradient or by a direction made from it."""

    _moments: tuple[str, ...] = ()  # the tensors that each parameter keeps, which start at 0
    # A group may hold any key, but these ask for something that other optimizers do.
    _foreign_options: tuple[str, ...] = (
        *("momentum", "dampening", "nesterov", "amsgrad", "alpha", "centered", "rho"),
        *("lr_decay", "decoupled_weight_decay", "capturable", "differentiable"),
    )

    def __init__(self, params: ParamsT, defaults: Settings) -> None:
        super().__init__(params, defaults | self._checked(defaults))

    def add_param_group(self, param_group: Settings) -> None:
        """Add a group of parameters, with its own options.

        Parameters
        ----------
        param_group : dict
            The tensors under ``"params"``, and the options that differ from the defaults.
        """
        super().add_param_group(param_group)
        # The base class has now filled in the defaults. A group that is refused must not stay.
        group = self.param_groups.pop()
        group |= self._checked(group)
        for param in filter(is_trained, group["params"]):
            _check_param(param)
        self._warn_of_foreign_options(group)
        self.param_groups.append(group)

    def state_dict(self) -> Settings:
        """Return the options and the state, as for any optimizer.

        Returns
        -------
        dict
            If any parameter has state, each that is not frozen has an entry, which may be empty.
        """
        trained = [p for group in self.param_groups for p in group["params"] if is_trained(p)]
        if any(param.element_size() < 4 for param in trained) or self.state:
            for param in trained:  # torch.distributed.checkpoint wants all of them or none
                self.state.setdefault(param, {})
                self._state_of(param)
        return super().state_dict()

    def load_state_dict(self, state_dict: Settings) -> None:
        """Restore the options and the state, before or after the model's weights.

        Parameters
        ----------
        state_dict : dict
            What ``state_dict()`` returned.
        """
        tensors = {}

        def read(_: object, saved: Settings) -> Settings:
            groups = list(saved["param_groups"])
            for i, (old, new) in enumerate(zip(self.param_groups, groups, strict=False)):
                groups[i] = {name: old[name] for name in self.defaults if name in old} | new
                for param, key in zip(old["params"], new["params"], strict=False):
                    for name, tensor in saved["state"].get(key, {}).items():
                        if name in ("master", *self._moments):
                            dtype = torch.promote_types(param.dtype, torch.float32)
                            tensors[param, name] = tensor.to(param.device, dtype, copy=True)
            return saved | {"param_groups": groups}

        def restore(_: object) -> None:
            for (param, name), tensor in tensors.items():
                self.state[param][name] = tensor

        # The base class rounds the float32 tensors to their parameters' dtypes. They are read
        # after the user's pre-hooks, and put back before the post-hooks.
        with (
            torch.inference_mode(False),
            self.register_load_state_dict_pre_hook(read),
            self.register_load_state_dict_post_hook(restore, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Loss] | None = None) -> Loss | None:  # type: ignore[override]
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
            If a weight would become infinite or NaN, unless every group is fused. Neither the
            parameters nor the state are changed then.
        """
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            self._step()
        return loss

    def _step(self) -> None:
        if torch.compiler.is_compiling():  # the step branches on what the tensors hold
            return torch.compiler.disable(self._step)()
        if not (step := self._gathered()).take():
            entries = (entry for batch in step.batches.values() for entry in batch.entries)
            raise DivergenceError(
                "the step would leave a weight that is not finite, and was not taken: "
                "lower lr, or clip the gradients"
                if all(entry.gradient.isfinite().all() for entry in entries)
                else "a gradient holds NaN or infinity, so the step was not taken: "
                "check the data, or lower lr"
            )

    def _gathered(self) -> Step:
        step = Step()
        for number, group in enumerate(self.param_groups):
            if not torch.compiler.is_compiling():  # the options may have been assigned since
                self._checked(group | {"lr": 0})  # reading a tensor would wait for the device
                self._warn_of_foreign_options(group)
            # A parameter that is listed twice takes one step.
            for param in {id(p): p for p in group["params"] if p.grad is not None}.values():
                self._add(step, number, param, self._state_of(param))
        return step

    def _add(self, step: Step, number: int, param: torch.Tensor, state: Settings) -> None:
        """Add to a step a parameter of the group with this number."""
        raise NotImplementedError

    def _state_of(self, param: torch.Tensor) -> Settings:
        """Return a parameter's state, whose tensors are made or moved if need be."""
        _check_param(param)  # it may have been frozen when it was added
        names = ("master", *self._moments) if param.element_size() < 4 else self._moments
        state = self.state[param] if names else {}
        for name in names:
            tensor = state.get(name)
            if tensor is None or tensor.shape != param.shape or tensor.device != param.device:
                state[name] = _placed(tensor, param, zero=name != "master")
        return state

    def _checked(self, options: Settings) -> Settings:
        """Return the numbers among the options as plain floats: torch.load refuses NumPy's."""
        lr = checked_number("lr", options["lr"], zero=True)
        checked = {"weight_decay": checked_number("weight_decay", options["weight_decay"], True)}
        if options["magnitude"] is not None or not self._moments:
            checked["magnitude"] = checked_number("magnitude", options["magnitude"], zero=False)
        # Schedulers update a tensor lr in place.
        return checked if isinstance(options["lr"], torch.Tensor) else checked | {"lr": lr}

    def _warn_of_foreign_options(self, group: Settings) -> None:
        for name in filter(group.get, self._foreign_options):
            title = f"egd.torch.{type(self).__name__}"
            advice = ": pass fused=True" * (name == "capturable" and "fused" in self.defaults)
            warnings.warn(f"{title} has no option {name!r}, and ignores it{advice}", stacklevel=2)


def _placed(tensor: torch.Tensor | None, param: torch.Tensor, zero: bool) -> torch.Tensor:
    """Return a tensor of state on a parameter's device, or a new one if it does not fit."""
    if not torch.compiler.is_compiling() and torch.is_inference_mode_enabled():
        with torch.inference_mode(False):  # a later step could not write to what is made in it
            return _placed(tensor, param, zero)
    if tensor is not None and tensor.shape == param.shape:
        return tensor.to(param.device)
    dtype = torch.promote_types(param.dtype, torch.float32)
    return torch.zeros_like(param, dtype=dtype) if zero else param.detach().to(dtype)


def is_trained(param: torch.Tensor) -> bool:
    if torch.nn.parameter.is_lazy(param):  # it has no weights until its module's first call
        return False
    # A bare tensor that is not a Parameter may be given its gradient by hand.
    integral = not (param.is_floating_point() or param.is_complex())
    return param.requires_grad or not (integral or isinstance(param, torch.nn.Parameter))


def _check_param(param: torch.Tensor) -> None:
    if not param.is_floating_point() or param.layout != torch.strided:
        raise TypeError(
            "params that are not frozen must be dense tensors of real floating-point numbers, "
            f"got one of {param.dtype} with layout {param.layout}"
        )


def checked_number(name: str, value: object, zero: bool) -> float:
    number = value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not math.isfinite(number) or float(number) < 0 or (number == 0 and not zero):
        bound = "at least 0" if zero else "above 0"
        raise ValueError(f"{name} must be finite and {bound}, got {value!r}")
    return float(number)
