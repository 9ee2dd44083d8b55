"""Running a learner on an environment: `train`, `evaluate`, and the one loop behind them."""
