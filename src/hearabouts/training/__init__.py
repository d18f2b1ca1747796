"""Recipes, augmentation, the training loop, frozen members and export. All but the recipes need torch."""

import os

# Huge pages for large tensors make a CPU step up to a fifth faster. torch reads this before its first allocation.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
