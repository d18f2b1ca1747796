"""Clips from a table with a file column and a label column."""

import re
from dataclasses import replace
from pathlib import Path

from hearabouts.audio.files import Locator
from hearabouts.data.clips import PARTS, Clip, Dataset, Part, normal_fold
from hearabouts.data.formats.seconds import Seconds
from hearabouts.data.formats.sheets import Sheet, read_sheet
from hearabouts.errors import HearaboutsError, some
from hearabouts.text import label_key

COLUMNS = {
    "file": ["file", "filename", "filepath", "path", "slicefilename", "fname", "audiofile", "audio", "recording"],
    "label": ["label", "labels", "scenelabel", "class", "category", "classname", "scene", "species", "tags"],
    "group": ["group", "groupid", "srcfile", "fsid", "location", "site", "place", "identifier"],
    "device": ["device", "sourcelabel"],
    "fold": ["fold"],
    "split": ["split"],
    "start": ["start", "starts", "starttime", "starttimes", "startseconds", "startsec", "onset", "begin"],
    "end": ["end", "ends", "endtime", "endtimes", "endseconds", "endsec", "offset", "stop"],
}


def read_table(path: Path, optional: frozenset[str] | None = None) -> Dataset:
    """Read a table of clips. A missing file is an error, unless `optional` names it."""
    sheet = read_sheet(path, COLUMNS, ["file", "label"])
    layout, folders = _known_layout(sheet)
    # UrbanSound8K's start and end are times in the source recording, which its clips were already cut from.
    timed = layout != "UrbanSound8K" and bool({"start", "end"} & sheet.headings.keys())
    if timed and not {"start", "end"} <= sheet.headings.keys():
        raise HearaboutsError(f"{path} has only one of the columns start and end. Give both or neither.")
    times = (row[edge] for _, row in sheet.rows for edge in ("start", "end")) if timed else ()
    seconds = Seconds(times, sheet.delimiter)
    separator = _label_separator(sheet)
    locator = Locator()
    clips, missing = [], []
    for number, row in sheet.rows:
        where, name = sheet.where(number), row["file"].strip()
        labels = tuple(filter(str.strip, re.split(separator, row["label"]) if separator else [row["label"]]))
        if not name or not (labels or separator):
            raise HearaboutsError(f"{where} has no {'label' if name else 'file'}. Fill it in, or delete the row.")
        fold = normal_fold(row.get("fold", ""))
        places = (path.parent / folder.format(fold=fold) for folder in folders)
        file = next(filter(None, (locator.find(place, name) for place in places)), None)
        if file is None:
            if name not in (optional or ()):
                missing.append(f"{where}: there is no file '{name}'")
            continue
        cut = timed and (row["start"] + row["end"]).strip()
        clip = Clip(
            file,
            name,
            tuple(label.strip() for label in labels) if separator else labels,
            group=label_key(row.get("group", "")),
            device=row.get("device", "").strip(),
            fold=fold,
            part=_part(row.get("split", ""), where),
            span=seconds.span(row["start"], row["end"], where) if cut else None,
            origin=where,
        )
        clips.append(clip)
    if missing:
        more = f" ({len(missing) - 1} more rows name missing files)" if missing[1:] else ""
        raise HearaboutsError(f"{missing[0]}{more}. Paths are absolute, or relative to the table.")
    if separator:
        clips = _merge_rows(clips)
    odd = next((clip for clip in clips if len(clip.labels) != 1), None)
    notes = [f"{odd} has {len(odd.labels)} labels, so the data is multi-label."] if odd else []
    for name in ("label", "group"):
        if len(rivals := [key for key in COLUMNS[name] if key in sheet.keys]) > 1 and name not in rivals:
            notes.append(
                f"Of the columns {some(rivals)}, '{rivals[0]}' is taken as the {name}. To choose, name one '{name}'."
            )
    return Dataset(path, layout, clips, multi_label=odd is not None, notes=notes, label_files=[path])


def _known_layout(sheet: Sheet) -> tuple[str, list[str]]:
    """The data set that a table comes from, and where its files may lie."""
    if sheet.headings["file"] == "slicefilename":
        return "UrbanSound8K", ["../audio/fold{fold}", "audio/fold{fold}", "fold{fold}", "."]
    if sheet.headings.get("group") == "srcfile":
        return "ESC-50", [".", "../audio", "audio"]
    if sheet.headings["label"] == "scenelabel":
        return "TAU", [".", ".."]
    return "table", ["."]


def _label_separator(sheet: Sheet) -> str:
    """The pattern between the labels of a cell; empty if each cell is one label.

    A comma can be part of a label ("Male speech, man speaking"). It separates where the heading is a plural,
    or where the parts also stand alone in other rows.
    """
    cells = {row["label"] for _, row in sheet.rows}
    if any(re.search("[;|]", text) for text in cells):
        return "[;|]"
    alone = {label_key(text) for text in cells}
    listed = any("," in text and all(label_key(part) in alone for part in text.split(",")) for text in cells)
    return "," if listed or sheet.headings["label"] in ("labels", "tags") else ""


def _merge_rows(clips: list[Clip]) -> list[Clip]:
    merged: dict[object, Clip] = {}
    for clip in clips:
        first = merged.setdefault((clip.path, clip.span, clip.part, clip.fold), clip)
        if first is not clip:
            labels = tuple(dict.fromkeys(first.labels + clip.labels))
            merged[clip.path, clip.span, clip.part, clip.fold] = replace(first, labels=labels)
    return list(merged.values())


def _part(text: str, where: str) -> Part:
    key = text.strip().casefold()
    if key and key not in PARTS:
        raise HearaboutsError(f"{where}: the split '{text}' is not one of {some(dict.fromkeys(PARTS.values()))}.")
    return PARTS.get(key, "")
