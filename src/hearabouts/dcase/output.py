"""From the evaluation set's clips to a system's output file."""

from pathlib import Path

from hearabouts.audio.decode import native_blocks, stated_seconds
from hearabouts.dcase.rules import HEADER, SCENES, clip_names
from hearabouts.errors import AudioError, HearaboutsError, some
from hearabouts.inference.model import Model
from hearabouts.progress import Progress, log
from hearabouts.text import counted

_RESTORE = "A package needs every clip: download the evaluation set again."


def evaluation_clips(data: Path) -> list[Path]:
    """All clips in order, from the set's root, its audio folder or the folder that it was unpacked in."""
    if not data.is_dir():
        raise HearaboutsError(f"There is no folder {data}.")
    names = clip_names()
    folders = [folder for folder in (data / "audio", data, *sorted(data.glob("*/audio"))) if folder.is_dir()]
    present = {folder: {path.name for path in folder.iterdir()}.intersection(names) for folder in folders}
    folder = max(present, key=lambda folder: len(present[folder]))
    if not present[folder]:
        raise HearaboutsError(
            f"{data} is not the evaluation set, whose clips are audio/{names[0]} to audio/{names[-1]}. "
            "Get it with `hearabouts download tau2020-evaluation`."
        )
    if missing := [name for name in names if name not in present[folder]]:
        raise HearaboutsError(f"{folder} lacks {counted(len(missing), 'clip')}: {some(missing)}. {_RESTORE}")
    clips = [folder / name for name in names]
    if problems := list(filter(None, map(_problem, clips))):
        raise HearaboutsError(f"{counted(len(problems), 'clip')} cannot be read: {some(problems, 3)}. {_RESTORE}")
    return clips


def output_text(model: Model, clips: list[Path]) -> str:
    """A row for each clip. A silent one gets the same probability for all scenes."""

    def stop(_: str, error: AudioError) -> None:
        raise HearaboutsError(f"{error}. {_RESTORE}") from error

    rows, silent = [HEADER], []
    with Progress(f"Predicting with {model.path.name}", len(clips)) as progress:
        for clip, prediction in zip(clips, model.predict_files(clips, on_error=stop), strict=True):
            if prediction.status == "silent":
                silent.append(clip.name)
            scores = prediction.scores or dict.fromkeys(SCENES, model.card.labelling.silent_score(len(SCENES)))
            texts = {scene: f"{scores[scene]:.8g}" for scene in SCENES}
            label = max(SCENES, key=lambda scene: float(texts[scene]))  # of the rounded scores, as a validator finds it
            rows.append([f"audio/{clip.name}", label, *texts.values()])
            progress.advance()
    if silent:
        log.warning("All scenes get the same probability in %s: %s.", counted(len(silent), "silent clip"), some(silent))
    return "".join("\t".join(row) + "\n" for row in rows)


def _problem(clip: Path) -> str:
    """Why a clip cannot be read, as far as its start tells."""
    try:
        if not (clip.is_file() and stated_seconds(clip)):
            next(native_blocks(clip))
    except (AudioError, OSError) as error:
        return str(error)
    return ""
