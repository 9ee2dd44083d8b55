"""Exponentiated gradient as PyTorch optimizers. Needs the ``torch`` extra."""

from egd._errors import require

require("torch", "torch")

from egd.torch._adam import EGAdam  # noqa: E402
from egd.torch._eg import EG  # noqa: E402

EG.__module__ = EGAdam.__module__ = __name__  # pickles name the public path

__all__ = ["EG", "EGAdam"]
