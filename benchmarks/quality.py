"""Measure how well the defaults learn, beside GD and EG with tuned settings.

Run it as ``python benchmarks/quality.py``. Each part can be run on its own too.
"""

import quality_actor
import quality_bandits
import quality_continual
import quality_control
import quality_events
import quality_forecasts
import quality_frozen
import quality_streams
import quality_supervised
import quality_swift

if __name__ == "__main__":
    supervised = quality_streams, quality_events, quality_frozen, quality_supervised
    for part in (
        *supervised,
        quality_forecasts,
        quality_bandits,
        quality_control,
        quality_actor,
        quality_continual,
        quality_swift,
    ):
        part.main()
        print()
