"""Reviewing a model's detections: the search, the queue, the table of decisions, estimates and retraining."""
