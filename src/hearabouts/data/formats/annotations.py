"""Labelled stretches from Audacity label tracks and Raven selection tables that lie beside the audio."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from hearabouts.audio.files import Locator, is_audio
from hearabouts.data.clips import Clip
from hearabouts.data.formats.seconds import Seconds
from hearabouts.data.formats.sheets import read_sheet, read_text
from hearabouts.errors import HearaboutsError
from hearabouts.text import label_key, uncell

PREDICTED = ".hearabouts."  # in the name of a label file that `predict` wrote
_RAVEN = {
    "Begin Time (s)": ["begintimes"],
    "End Time (s)": ["endtimes"],
    "Annotation": ["annotation", "label", "species", "commonname", "class", "category", "tags", "calltype"],
    "path": ["beginpath", "beginfile"],
    "offset": ["fileoffsets"],
    "ours": ["leveldbfs"],
}
_NO_LABEL = re.compile(r"\s*(\(silent\)|\(unsure: .*\))?\s*")  # nothing, or what `predict` writes in place of a label
_AUDACITY_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+([.,]\d+)?\t\d+([.,]\d+)?(\t|\r|\n|$)")


def label_format(path: Path) -> str:
    """Either raven or audacity, or nothing for any other file."""
    with path.open("rb") as file:
        head = file.read(4096)
    if b"begin time (s)" in head.lower().replace(b"\0", b""):
        return "raven"
    return "audacity" if _AUDACITY_ROW.match(head) else ""


def read_annotations(files: Sequence[Path], notes: list[str]) -> list[Clip]:
    """The stretches that the text files among `files` mark. Text files of any other kind are ignored."""
    recordings: dict[tuple[Path, str], Path] = {}
    for path in filter(is_audio, files):
        recordings.setdefault((path.parent, label_key(path.stem)), path)
        recordings[path.parent, label_key(path.name)] = path
    clips: list[Clip] = []
    predicted = []
    for path in files:
        if path.suffix.lower() != ".txt" or not path.is_file():
            continue
        if PREDICTED in path.name:
            predicted.append(path)
            continue
        parts = re.sub(r"(?i)[ _-]labels?$", "", path.stem).split(".")
        stems = [path.stem, *(".".join(parts[:count]) for count in range(len(parts), 0, -1))]
        audio = next(filter(None, (recordings.get((path.parent, label_key(stem))) for stem in stems)), None)
        kind = label_format(path)
        if kind == "raven":
            clips += _read_raven(path, audio, notes)
        elif kind and audio:
            clips += _read_audacity(path, audio, notes)
    if predicted:
        notes.append(
            f"{len(predicted)} files of predictions, such as {predicted[0]}, are not taken as labels. "
            "Once you have checked one, take '.hearabouts' out of its name."
        )
    # Raven lists a selection once for each view.
    return list({(clip.path, clip.span, clip.labels): clip for clip in reversed(clips)}.values())[::-1]


def _read_audacity(path: Path, audio: Path, notes: list[str]) -> list[Clip]:
    lines = enumerate(read_text(path).splitlines(), 1)
    # A line that starts with a backslash holds the frequency range of the label above it.
    rows = [(n, [*line.split("\t", 2), "", ""]) for n, line in lines if line.strip() and not line.startswith("\\")]
    seconds = Seconds((text for _, row in rows for text in row[:2]), "\t")
    clips = []
    for number, (start, end, label, *_) in rows:
        where = f"{path}, row {number}"
        if not _NO_LABEL.fullmatch(label) and seconds(start, where) != seconds(end, where):
            span = seconds.span(start, end, where)
            clips.append(Clip(audio, audio.name, (uncell(label.rstrip("\t")),), span=span, origin=where))
    if len(clips) < len(rows):
        notes.append(f"{path}: {len(rows) - len(clips)} labels without text or without length are left out.")
    return clips


def _read_raven(path: Path, audio: Path | None, notes: list[str]) -> list[Clip]:
    sheet = read_sheet(path, _RAVEN, ["Begin Time (s)", "End Time (s)", "Annotation"])
    seconds = Seconds((row[edge] for _, row in sheet.rows for edge in ("Begin Time (s)", "End Time (s)")), "\t")
    named = {row.get("path", "").strip() for _, row in sheet.rows} - {""}
    if len(named) > 1 and "offset" not in sheet.headings:
        raise HearaboutsError(f"{path} covers several files, so it needs Raven's column 'File Offset (s)'.")
    if "ours" in sheet.headings:
        notes.append(
            f"{path} was written by `predict`. Unless you have checked them, its labels are a model's guesses."
        )
    locator = Locator()
    clips = []
    for number, row in sheet.rows:
        where, written = sheet.where(number), row.get("path", "").strip()
        if _NO_LABEL.fullmatch(row["Annotation"]):
            continue
        places = ((path.parent, written), (path.parent, PureWindowsPath(written).name), (Path(), written))
        found = (locator.find(*place) for place in places if written)
        file = audio if audio and len(named) <= 1 else next(filter(None, found), None)
        if file is None:
            raise HearaboutsError(f"{where}: its recording {written or path.name.split('.')[0]} is not beside it.")
        start, end = seconds.span(row["Begin Time (s)"], row["End Time (s)"], where)
        if row.get("offset", "").strip():  # Begin Time counts from the start of the whole sequence of files
            offset = seconds(row["offset"], where)
            start, end = offset, offset + end - start
        clips.append(Clip(file, file.name, (row["Annotation"],), span=(start, end), origin=where))
    if len(clips) < len(sheet.rows):
        notes.append(f"{path}: {len(sheet.rows) - len(clips)} selections without a label are left out.")
    return clips
