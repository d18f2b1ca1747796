"""Metrics, evaluation, calibration, the search over checkpoints, and the report."""
