"""Measure how well the defaults learn, beside GD and EG with tuned settings.

Run it as ``python benchmarks/quality.py``. Each part can be run on its own too.
"""

import quality_control
import quality_events
import quality_streams
import quality_supervised

if __name__ == "__main__":
    for part in quality_streams, quality_events, quality_supervised, quality_control:
        part.main()
        print()
