"""From data to a model folder. Start reading at `pipeline`. All but `api` and `recipes` need torch."""

import os

# Huge pages for large tensors make a CPU step up to a fifth faster. torch reads this before its first allocation.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
