"""The checkpoint format. It serves the learners, and knows none of them."""
