"""Make every Hypothesis property quick and repeatable."""

from hypothesis import HealthCheck, settings

# No deadline and no complaint about slowness: a first example may have to compile a kernel.
settings.register_profile(
    "quick",
    database=None,
    deadline=None,
    derandomize=True,
    max_examples=15,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Each rule costs each learner a compilation, so the quick run pairs learners with few."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        rules = {"unsigned", "normalized", "simplex"} & {p for p in parameters if type(p) is str}
        if rules and item.path.parent.name != "updaters":
            item.add_marker("slow")
