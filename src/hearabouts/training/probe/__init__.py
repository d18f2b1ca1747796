"""Linear probes: frozen encoders, their cached embeddings, and a ridge classifier on them."""
