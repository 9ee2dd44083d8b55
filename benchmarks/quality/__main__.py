"""Measure how well the defaults learn, beside GD and EG with tuned settings.

Run it as ``python -m benchmarks.quality``. Each part can be run on its own too.
"""

from benchmarks.quality import (
    actor,
    bandits,
    continual,
    control,
    events,
    forecasts,
    frozen,
    streams,
    supervised,
    swift,
)

if __name__ == "__main__":
    supervised = streams, events, frozen, supervised
    for part in (
        *supervised,
        forecasts,
        bandits,
        control,
        actor,
        continual,
        swift,
    ):
        part.main()
        print()
