"""The model folder, the engine, and what is done with a trained model. No torch."""
