"""How the readers report a file that does not hold all of its sound.

Decoders skip what they cannot read, which moves all later sound to an earlier time. So a loss that is followed by
more sound is an error. A loss at the end moves nothing, and is only remarked on.
"""

from collections.abc import Callable
from pathlib import Path

from hearabouts.errors import AudioError
from hearabouts.progress import log

Note = Callable[[str], None]  # receives a remark on a file, without the file's name

CUT_SHORT = "the file is cut short, so the end of its sound is missing"


def hole_after(seconds: float) -> AudioError:
    return AudioError(f"the file is damaged: sound is missing after {seconds:.1f} s")


def remark(text: str, name: str | Path, note: Note | None) -> None:
    """Hand a remark to `note`, or without one log it under the file's name."""
    if note:
        note(text)
    else:
        log.warning("%s: %s", name, text)
