"""Leave out what the docs build writes, and the doctests that need a missing package."""

import importlib.util

collect_ignore = ["docs/_build", "docs/gallery"]
if importlib.util.find_spec("torch") is None:
    collect_ignore += ["egd/torch", "docs/guide/torch.md"]
if importlib.util.find_spec("river") is None:
    collect_ignore += ["egd/river", "docs/guide/river.md"]
