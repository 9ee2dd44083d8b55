"""The step-size methods of TD learning. Each keeps its state in fields of a prediction's record."""
