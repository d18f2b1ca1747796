"""Telling one job from another, and recognising one that has finished."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from hearabouts.caches import Cache
from hearabouts.errors import HearaboutsError
from hearabouts.inference.model import Model
from hearabouts.storage import digest, file_state, real_path

_KEPT_DAYS = 365

JobIdentity = dict[str, str]  # a digest of each thing that decides the rows, under the user's words for it


def identity_of(model: Model, paths: Sequence[str], options: Mapping[str, object], format_name: str) -> JobIdentity:
    parts = {
        "model": model.identity,
        "precision or engine": (model.precisions, model.engine),
        "list of paths": (list(paths), Path.cwd()),
        "--format": format_name,
        **options,
    }
    return {name: digest(value) for name, value in parts.items()}


def check_same_job(earlier: JobIdentity, identity: JobIdentity, place: Path) -> None:
    changed = [name for name in identity if earlier.get(name) != identity[name]]
    if earlier.keys() != identity.keys():  # each command has its own options
        changed = ["command"]
    if changed:
        raise HearaboutsError(
            f"The results in {place} were made with another {' and '.join(changed)}, and are not mixed with new ones. "
            "Repeat the earlier command, or run without --resume to start again."
        )


def state_of(paths: Sequence[Path]) -> str:
    """A digest that changes when one of the files does."""
    return digest([file_state(path) for path in paths])


class JobReceipt(msgspec.Struct, frozen=True):
    """A finished job leaves nothing beside its output. This note in the cache lets `--resume` recognise it."""

    identity: JobIdentity
    state: str | None  # of its inputs and outputs; None if a recording could not be read
    clips_state: str | None

    @classmethod
    def read(cls, output: Path) -> "JobReceipt | None":
        """None if the receipt is missing or damaged. The job is then done again."""
        with suppress(OSError, msgspec.DecodeError):
            if stored := Cache("jobs").read(digest(real_path(output))):
                return msgspec.json.decode(stored, type=cls)
        return None

    def write(self, output: Path) -> None:
        with suppress(OSError):  # a cache that cannot be written does not fail a finished job
            cache = Cache("jobs")
            cache.write(digest(real_path(output)), msgspec.json.encode(self))
            cache.forget_unused(_KEPT_DAYS)
