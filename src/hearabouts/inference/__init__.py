"""Running a trained model: the engine, its runtimes, pooling and predictions. Needs no torch."""
