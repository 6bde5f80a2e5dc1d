"""Applying a model: the scoring SQL, predictions and metrics."""
