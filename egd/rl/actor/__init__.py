"""The actor-critic: its policies, the actor that steps one, and the public learner."""
