"""Measuring models: metrics and their intervals, what a model has seen, calibration, and the checkpoint search."""
