"""The step-size methods of TD learning. ``base.py`` says what a method is."""
