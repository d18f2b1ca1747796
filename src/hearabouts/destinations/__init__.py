"""Where outputs go: what may be replaced, and writing so that nothing of the user's is lost."""
