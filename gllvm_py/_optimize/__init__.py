"""Optimisation that knows nothing of the model."""
