"""Temporal-difference prediction and control."""
