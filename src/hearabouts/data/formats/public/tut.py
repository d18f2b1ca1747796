"""TUT Acoustic Scenes 2016 and 2017: meta.txt, which has no header, and four folds in evaluation_setup/."""

import re
from dataclasses import replace

from hearabouts.data.clips import Clip, Dataset, normal_fold
from hearabouts.data.formats.sheets import read_sheet
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import Dialect, read_table
from hearabouts.text import label_key

_SEGMENT_NAME = re.compile(r"(\w+?)_\d+_\d+")  # the recording, and the segment's start and end in it


def read(source: Source) -> Dataset | None:
    sheet = source.table("meta.txt")
    if sheet is None or sheet.path.name != "meta.txt" or sheet.header_row or not sheet.has("file", "label"):
        return None
    # In the scenes of 2017, the third column is the recording that a segment was cut from.
    columns = {} if sheet.has("start") else {"group": "column 3"}
    dataset = read_table(sheet, source.named, Dialect("TUT", columns))
    setup = sheet.path.parent / "evaluation_setup"
    folds = {
        name: normal_fold(path.name.partition("_")[0])
        for path in sorted(setup.glob("fold*_evaluate.txt"))
        for name in read_sheet(path).files()
    }

    def placed(clip: Clip) -> Clip:
        segment = _SEGMENT_NAME.fullmatch(clip.path.stem)
        return replace(
            clip, fold=folds.get(clip.name, ""), group=clip.group or (label_key(segment[1]) if segment else "")
        )

    return replace(
        dataset, clips=list(map(placed, dataset.clips)), label_files=[sheet.path, *sorted(setup.glob("*.txt"))]
    )
