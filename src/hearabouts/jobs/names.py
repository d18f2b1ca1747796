"""File names made from labels and from the names of recordings."""

import re

from hearabouts.storage import digest

_FORBIDDEN = re.compile('[\x00-\x1f<>:"/\\\\|?*\ud800-\udfff]')
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # the names of devices on Windows
_LONGEST = 60


def safe_name(text: str) -> str:
    """A file name that every system takes. Texts that had to change keep apart by a digest."""
    name = _FORBIDDEN.sub("_", text).strip(". ")[:_LONGEST]
    if name and name == text and not _RESERVED.fullmatch(name):
        return name
    return f"_{name}-{digest(text)[:6]}"
