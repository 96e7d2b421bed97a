"""Fitting. This layer and those beneath it see arrays, never tables."""
