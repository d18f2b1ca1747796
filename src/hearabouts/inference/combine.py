"""Combining finished models into one."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec.structs import replace

from hearabouts.destinations.staging import staging_folder
from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.inference.model import Model, as_model
from hearabouts.model.card import Card, ClipCounts, Detection, Ensemble, Member, Seen, TrainingRecord
from hearabouts.model.folder import read_file, write_card
from hearabouts.storage import PathLike, as_path, write_bytes
from hearabouts.text import kilohertz
from hearabouts.version import __version__


def ensemble(models: Iterable[Model | PathLike], output: PathLike, *, overwrite: bool = False) -> Model:
    """Write a model whose scores are the mean of those of `models` to the folder `output`, and return it.

    The models need the same labels and sample rate, and either all or none must be detectors. The result counts as
    having seen all the audio that any of them saw.
    """
    parents = [as_model(model) for model in models]
    if len(parents) < 2:
        raise UsageError("An ensemble needs at least two models.")
    for other in parents[1:]:
        if conflict := _conflict(parents[0], other):
            raise HearaboutsError(f"Cannot combine {parents[0].path} and {other.path}: {conflict}")
    with staging_folder(as_path(output), overwrite, inputs=[parent.path for parent in parents]) as staging:
        folder = staging.stage()
        ensembles = []
        for number, parent in enumerate(parents, 1):
            for name in parent.card.files:
                write_bytes(folder / f"{number}-{name}", read_file(parent.card, parent.path, name))
            for own in parent.card.ensemble:
                ensembles.append(replace(own, members=[_prefixed(member, f"{number}-") for member in own.members]))
        write_card(_card_of(parents, ensembles), folder)
        staging.publish()
    return Model(output)


def _conflict(first: Model, other: Model) -> str | None:
    if odd := sorted(set(first.labels) ^ set(other.labels)):
        return f"only one of them has {some(map(repr, odd))}. Train both on one label list."
    if first.card.is_detector != other.card.is_detector:
        return "only one of them has learnt background. Train both with it, or both without."
    if (first.labels, first.multi_label) != (other.labels, other.multi_label):
        return "they were trained on other kinds of data. Train both on one label list."
    if first.sample_rate != other.sample_rate:
        rates = f"{kilohertz(first.sample_rate)} and {kilohertz(other.sample_rate)}"
        return f"their sample rates are {rates}. Train both with the same --set sample_rate."
    return None


def _prefixed(member: Member, prefix: str) -> Member:
    return replace(
        member,
        name=prefix + member.name,
        weights=member.weights and prefix + member.weights,
        reference=member.reference and prefix + member.reference,
        presence=member.presence and prefix + member.presence,
        precisions={name: replace(graph, file=prefix + graph.file) for name, graph in member.precisions.items()},
    )


def _shared_detection(cards: Sequence[Card]) -> Detection:
    """The longest of their windows, with the mean of their thresholds."""
    searches = [card.search for card in cards]
    thresholds = [fmean(own) for own in zip(*(search.thresholds for search in searches), strict=True)]
    return replace(max(searches, key=lambda search: search.window_s), thresholds=thresholds)


def _card_of(parents: Sequence[Model], ensembles: list[Ensemble]) -> Card:
    cards = [parent.card for parent in parents]
    training = TrainingRecord(
        ClipCounts(test=min(card.training.clips.test for card in cards)),
        parents=[parent.path.name for parent in parents],
        teacher_starts=[start for card in cards for start in card.training.teacher_starts],
    )
    return Card(
        cards[0].labels,
        cards[0].multi_label,
        ensembles,
        training,
        sample_rate=cards[0].sample_rate,
        is_detector=cards[0].is_detector,
        detection=_shared_detection(cards),
        caveats=list(dict.fromkeys(caveat for card in cards for caveat in card.caveats)),
        devices=sorted({device for card in cards for device in card.devices}),
        versions={"hearabouts": __version__},
        seen=Seen.union(card.seen for card in cards),
    )
