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
