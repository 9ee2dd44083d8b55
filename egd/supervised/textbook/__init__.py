"""A linear model that hands its gradient to the updater's rule, with one step size for all."""
