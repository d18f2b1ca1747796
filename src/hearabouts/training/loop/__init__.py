"""The training loop: sampling, augmentation, losses, optimisers and checkpoints."""
