"""What an output may replace. Every command asks here before its work, and again just before it writes.

No output replaces an input or lies in a model folder. Beyond that, a result file replaces only our own unchanged
output, and a model, an export or a submission replaces nothing, unless the user says `--overwrite`.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from hearabouts.audio.files import is_audio, unsupported_reason
from hearabouts.destinations.receipts import is_unchanged_output
from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.model.folder import CARD, EPOCHS, parse_card
from hearabouts.storage import as_path, real_path

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_FILE_MANAGER_CLUTTER = (".DS_Store", "Thumbs.db", "desktop.ini")
_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def check_results(
    paths: Iterable[Path | None],
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
    model_folder: Path | None = None,
) -> None:
    """Refuse result files that cannot or must not be written. `model_folder` is one that may not exist yet.

    `inputs` is read only if one of the files exists, so it may be a generator that is slow to run.
    """
    for path in _check_files(paths, inputs, model_folder):
        if not overwrite and path.stat().st_size and not is_unchanged_output(path):
            raise UsageError(
                f"{path} exists, and is not an unchanged output of Hearabouts. "
                "Choose another name, or replace it with --overwrite."
            )


def check_products(paths: Iterable[Path | None], inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
    """Refuse exports and submissions that cannot or must not be written."""
    for path in _check_files(paths, inputs, None):
        if not overwrite:
            raise HearaboutsError(f"{path} already exists. Choose another name, or replace it with --overwrite.")


def check_folder(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse the place of a folder that is to be made or filled, whatever it holds."""
    _check_outside_models(folder, real_path(folder).parents)
    _check_not_inputs([folder], inputs)


def check_results_folder(folder: Path) -> None:
    """Refuse a folder, which may not exist yet, that result files cannot or must not be written in."""
    real = real_path(folder)
    _check_outside_models(folder, [real, *real.parents])
    nearest = next(above for above in (real, *real.parents) if above.exists())
    if not nearest.is_dir():
        raise UsageError(f"{nearest} is a file, where a folder is needed. Choose another name.")
    if not os.access(nearest, os.W_OK):
        raise HearaboutsError(f"{folder} cannot be written: permission denied.")


def check_model(folder: Path, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
    """Refuse to put a model at `folder` if anything but an earlier model's own files would be lost."""
    check_folder(folder, inputs)
    if not folder.exists() or (folder.is_dir() and not _entries(folder)):
        return
    if not (folder / CARD).is_file():
        raise HearaboutsError(
            f"{folder} exists and is not a model folder, so it is never replaced. Choose another name."
        )
    if not overwrite:
        raise HearaboutsError(
            f"The model {folder} already exists. Choose another name, or replace it with --overwrite."
        )
    own = _own_files(folder)
    if foreign := [entry.name for entry in _entries(folder) if entry.name not in own or not entry.is_file()]:
        raise HearaboutsError(
            f"{folder} also holds {some(foreign)}, which replacing the model would delete. Move that away."
        )


def is_stream(path: Path) -> bool:
    """Whether the path names a pipe, a device or an open descriptor. These are written directly."""
    if not path.exists() or path.is_dir():
        return False
    return not path.is_file() or path.absolute().parent in _DESCRIPTOR_FOLDERS


def _check_files(paths: Iterable[Path | None], inputs: Iterable[Path], model_folder: Path | None) -> list[Path]:
    """The rules for every output file. Gives the regular files that would be replaced."""
    files = [as_path(path) for path in paths if path is not None]
    named: set[Path] = set()
    for path in files:
        real = real_path(path)
        if real in named and not is_stream(path):
            raise UsageError(f"Two outputs have the same name, {path}.")
        named.add(real)
        if model_folder and real.is_relative_to(real_path(as_path(model_folder))):
            raise _in_a_model(path)
        if any(
            is_audio(name) or unsupported_reason(name) or name.suffix.lower() in _WORKBOOKS for name in (path, real)
        ):
            raise UsageError(f"{path} is the name of a recording or a workbook. Choose another name for the output.")
        _check_writable(path)
        _check_outside_models(path, [*real.parents, real_path(path.parent)])
    existing = [path for path in files if path.is_file()]
    _check_not_inputs(existing, inputs)
    return existing


def _check_writable(path: Path) -> None:
    folder = real_path(path).parent
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file.")
    if not is_stream(path) and not folder.is_dir():
        raise HearaboutsError(f"There is no folder {path.parent} to write {path.name} in.")
    needed = [path] if is_stream(path) else [folder, path]
    if any(place.exists() and not os.access(place, os.W_OK) for place in needed):
        raise HearaboutsError(f"{path} cannot be written: permission denied.")


def _check_not_inputs(paths: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Files are compared by identity, so that neither a link nor another spelling hides one."""
    outputs = {_identity(path): path for path in paths if path.exists()}
    if not outputs:
        return
    for source in inputs:
        with suppress(OSError):  # an input that is not there cannot be lost
            if path := outputs.get(_identity(as_path(source))):
                raise UsageError(f"{path} is one of the inputs, so it is never replaced. Choose another name.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_outside_models(path: Path, folders_above: Iterable[Path]) -> None:
    if any(map(_is_model, folders_above)):
        raise _in_a_model(path)


def _in_a_model(path: Path) -> UsageError:
    return UsageError(f"{path} lies in a model folder, which is never written to. Choose another place.")


def _is_model(folder: Path) -> bool:
    """Other tools write a model.json too, so the name alone does not make a model."""
    with suppress(HearaboutsError, OSError):
        return (folder / CARD).is_file() and bool(parse_card(folder))
    return False


def _entries(folder: Path) -> list[Path]:
    """What a folder holds, apart from the files that a file manager leaves."""

    def is_clutter(entry: Path) -> bool:
        return entry.is_file() and (entry.name in _FILE_MANAGER_CLUTTER or entry.name.startswith("._"))

    return sorted(entry for entry in folder.iterdir() if not is_clutter(entry))


def _own_files(folder: Path) -> set[str]:
    try:
        card = parse_card(folder)
    except HearaboutsError as error:
        raise HearaboutsError(
            f"{folder / CARD} cannot be read, so it is not known which files in {folder} are the model's, and "
            "nothing is replaced. Delete the folder yourself, or choose another name."
        ) from error
    own = {CARD, *card.files}
    if any(member.epoch is not None for member in card.members):
        own.add(EPOCHS)
    return own
