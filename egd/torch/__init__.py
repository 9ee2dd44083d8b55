"""Exponentiated gradient as a PyTorch optimizer. Needs the ``torch`` extra."""

from egd._errors import require

require("torch", "torch")

from egd.torch._optimizer import EG  # noqa: E402

EG.__module__ = __name__  # pickles name the public path

__all__ = ["EG"]
