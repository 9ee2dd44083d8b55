"""Leave out the doctests of the PyTorch optimizer where torch is not installed."""

import importlib.util

collect_ignore = [] if importlib.util.find_spec("torch") else ["egd/torch.py", "docs/torch.md"]
