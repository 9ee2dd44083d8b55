"""Checkpoints. Writing sits below the learners, and `loading` above them."""
