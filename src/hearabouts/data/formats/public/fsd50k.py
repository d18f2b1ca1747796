"""FSD50K: dev.csv and eval.csv in FSD50K.ground_truth, beside FSD50K.dev_audio and FSD50K.eval_audio."""

from dataclasses import replace

from hearabouts.data.clips import Dataset, Omission
from hearabouts.data.formats.sheets import Sheet
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import Dialect, read_table
from hearabouts.data.joining import stack

_HEADINGS = ("fname", "labels", "mids")


def read(source: Source) -> Dataset | None:
    sheet = source.table("FSD50K.ground_truth/dev.csv", "dev.csv", having=_HEADINGS)
    if sheet is None:
        return None
    development, evaluation = _read_list(sheet, source), sheet.path.with_name("eval.csv")
    if not source.path.is_dir() or not evaluation.is_file():
        return development
    if not any((evaluation.parent / folder).is_dir() for folder in _audio_folders("eval")):
        omission = Omission("table", "FSD50K.eval_audio is not there", str(evaluation))
        return replace(development, label_files=[sheet.path, evaluation], omissions=[*development.omissions, omission])
    test = _read_list(source.read(evaluation), source)
    return stack(source.path, [development, test.as_part("test")])


def _read_list(sheet: Sheet, source: Source) -> Dataset:
    return read_table(sheet, source.named, Dialect("FSD50K", audio_folders=_audio_folders(sheet.path.stem)))


def _audio_folders(name: str) -> tuple[str, str]:
    return f"../FSD50K.{name}_audio", f"FSD50K.{name}_audio"
