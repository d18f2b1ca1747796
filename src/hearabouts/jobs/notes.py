"""What a job says about its results. Each note comes once, as soon as it applies, since a stream may never end."""

from collections.abc import Iterable, Iterator

from hearabouts.inference.prediction import Prediction
from hearabouts.inference.search import SearchedSpan
from hearabouts.model.card import Card
from hearabouts.progress import duration, log

_LONG_S = 60  # a recording of this length is no clip of one sound
_MUCH_UNSURE = 1 / 3  # of the time: a scene classifier in the places that it knows stays well under this
_BACKGROUND_HELPS = (
    "This model was trained without background, so in long recordings it misses some events and raises false alarms. "
    "Training it with --background and some of these recordings would help."
)


def on_smoothing(card: Card, smooth: int) -> None:
    if card.is_detector and smooth > 1:
        log.warning("--smooth is for scenes, and erases short events. To find events, use `hearabouts detect`.")


def on_predictions(rows: Iterable[Prediction], card: Card) -> Iterator[Prediction]:
    """Pass on the rows. Much unsure time in a long recording suggests events with background between them."""
    is_due = _lacks_background(card)
    total_s = unsure_s = 0.0
    for row in rows:
        if is_due:
            total_s += row.end_s - row.start_s
            if row.status == "unsure":
                unsure_s += row.end_s - row.start_s
            if row.end_s >= _LONG_S and unsure_s >= _MUCH_UNSURE * total_s:
                log.warning("%s Then find the events with `hearabouts detect`.", _BACKGROUND_HELPS)
                is_due = False
        yield row


def on_search(spans: Iterable[SearchedSpan], card: Card) -> Iterator[SearchedSpan]:
    """Pass on the spans."""
    is_due = _lacks_background(card)
    searched_s, event_count = 0.0, 0
    for span in spans:
        searched_s += span.end_s - span.start_s
        event_count += len(span.events)
        if is_due and span.end_s >= _LONG_S:
            log.warning(_BACKGROUND_HELPS)
            is_due = False
        yield span
    if not event_count:
        log.info("No events were found in %s of audio.", duration(searched_s))


def _lacks_background(card: Card) -> bool:
    """The tagger has classes for all kinds of background, and its users did not train it."""
    return not card.is_detector and not card.training.published
