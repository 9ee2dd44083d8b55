"""The step-size methods of supervised learning, and their parts."""
