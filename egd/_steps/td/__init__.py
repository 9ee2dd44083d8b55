"""The step-size methods of TD learning."""
