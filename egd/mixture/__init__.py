"""Combining forecasts: the rule on the simplex, the learner around it, and its report."""
