"""Learning to find sounds in background: the background itself, mixes of examples over it, and thresholds."""
