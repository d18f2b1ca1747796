"""EfficientAT with its own classifier of AudioSet's 527 classes."""

import csv

from hearabouts.errors import HearaboutsError
from hearabouts.networks.efficientat import AUDIOSET_CLASSES, EfficientAt, width_of
from hearabouts.networks.registry import refusing_misfits
from hearabouts.networks.releases import ReleaseFile, fetch_release
from hearabouts.networks.weights import Weights

NETWORK, START = "efficientat", "efficientat/mn04_as"
SAMPLE_RATE = 32_000  # the rate that it was trained at
LABELS_FILE = ReleaseFile(
    "https://raw.githubusercontent.com/fschmid56/EfficientAT/a425fdce92572e602a1d5634799bd9f1f2efa806"
    "/metadata/class_labels_indices.csv",
    size=14_675,
    sha256="cdd1049833c4b86127c2773ac0d14a2754b6a6d0d1798002ed5c66e699708429",
)


def build_tagger(weights: Weights, sample_rate: int) -> EfficientAt:
    """The published network, in evaluation mode. It takes audio at its own level, and its scores are sigmoids."""
    tensors = weights.tensors()
    with refusing_misfits(weights, "efficientat"):
        tagger = EfficientAt(AUDIOSET_CLASSES, sample_rate, width=width_of(tensors), layers=0, gain=1.0)
        tagger.backbone.load_pretrained(tensors)
        tagger.classifier.load_state_dict({kind: tensors[f"classifier.5.{kind}"] for kind in ("weight", "bias")})
    return tagger.eval()


def tagger_labels(mirror: str | None = None) -> list[str]:
    """The names of the classes, in the order of the tagger's logits."""
    path = fetch_release(LABELS_FILE, "efficientat", "CC BY 4.0", mirror)
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        labels = [row.get("display_name") or "" for row in csv.DictReader(file)]
    if len(labels) != AUDIOSET_CLASSES or not all(labels):
        raise HearaboutsError(f"{path} must have a display_name for each of AudioSet's {AUDIOSET_CLASSES} classes.")
    return labels
