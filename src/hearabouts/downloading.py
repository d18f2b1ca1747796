"""`download`: a public data set, or the ready-made tagger."""

from pathlib import Path

from hearabouts.data.download.datasets import download_dataset
from hearabouts.data.download.sources import listing as dataset_listing
from hearabouts.data.download.sources import sources
from hearabouts.data.download.transfer import choose_mirror
from hearabouts.errors import UsageError, require, some
from hearabouts.model.folder import CARD, read_card
from hearabouts.progress import log
from hearabouts.storage import PathLike, as_path

TAGGER = "tagger"


def download(name: str, folder: PathLike = ".", *, mirror: str | None = None) -> Path:
    """Download a data set, or the model `tagger`, as `folder/name`, and return that path.

    A second call continues an interrupted download, and does nothing after a complete one. `mirror`, by default
    HEARABOUTS_MIRROR, is the address of a web folder that has the files under their published names.
    """
    if name != TAGGER and name not in sources():
        raise UsageError(f"There is no data set '{name}'. Choose from: {some([*sources(), TAGGER], 30)}.")
    destination, mirror = as_path(folder) / name, choose_mirror(mirror)
    if name != TAGGER:
        download_dataset(sources()[name], destination, mirror)
    elif (destination / CARD).is_file() and read_card(destination).training.published:
        log.info("The tagger is already in %s.", destination)
    else:
        require("torch", "train", "Building the tagger")
        from hearabouts.training.tagger import write_tagger

        write_tagger(destination, mirror)
    return destination


def listing() -> str:
    return f"{dataset_listing()}\n\n{TAGGER:20}A ready model of AudioSet's 527 classes: EfficientAT, 4 MB"
