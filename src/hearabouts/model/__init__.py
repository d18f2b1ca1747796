"""The model folder and its card, `model.json`."""
