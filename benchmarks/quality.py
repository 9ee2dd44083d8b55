"""Measure how well the defaults learn, beside GD and EG with tuned settings.

Run it as ``python benchmarks/quality.py``. Each half can be run on its own too.
"""

import quality_control
import quality_supervised

if __name__ == "__main__":
    quality_supervised.main()
    print()
    quality_control.main()
