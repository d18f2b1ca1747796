"""The stored models, and edited copies of them, for tests that need no training."""

import json
import shutil
from pathlib import Path

FROZEN, TINY, ENSEMBLE = (Path(__file__).parent / f"stored/format-1-{name}" for name in ("frozen", "tiny", "ensemble"))


def edited(model, folder, change):
    """A copy of a model folder, whose parsed card `change` has edited in place."""
    card = json.loads((shutil.copytree(model, folder) / "model.json").read_text())
    change(card)
    (folder / "model.json").write_text(json.dumps(card))
    return folder


def at_32_khz(card):
    """The same graphs at twice the rate: their windows keep their samples, and so last half as long."""
    card["sample_rate"] = 32_000
    for ensemble in card["ensemble"]:
        for member in ensemble["members"]:
            member["min_window_s"] /= 2
            member["max_window_s"] /= 2
