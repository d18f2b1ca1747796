"""What a model folder says about its training, as text."""

from collections.abc import Iterator

from hearabouts.errors import some
from hearabouts.evaluation.describe import headline, member_rows, metrics_table, remarks
from hearabouts.evaluation.describe_events import describe_events
from hearabouts.model.card import Card
from hearabouts.model.results import Results
from hearabouts.progress import duration
from hearabouts.text import counted, kilohertz, one_line, table

NO_RESULT = (
    "No test clips are new to the teacher, so the student could not be measured. "
    "To measure it, use a teacher that kept test clips back: not refitted, and not selected on them."
)
_FEW_CLIPS = 200  # with fewer training clips, the test clips are worth learning from too


def summary(card: Card, by_member: bool = False) -> str:
    parts = [one_line(_outline(card)), _members(card), *map(one_line, _origin(card)), *_tables(card, by_member)]
    return "\n\n".join([*parts, "\n".join(map(one_line, _notes(card)))]).rstrip()


def _outline(card: Card) -> str:
    rate = f"Sample rate {kilohertz(card.sample_rate)}."
    if card.is_detector:
        thresholds = some((f"{label} {value:.3g}" for label, value in card.thresholds.items()), 12)
        return f"A detector of {counted(len(card.labels), 'class')}, with these thresholds: {thresholds}. {rate}"
    several = ", several a clip" if card.multi_label else ""
    return f"{len(card.labels)} labels{several}: {some(card.labels, 12)}. {rate}"


def _members(card: Card) -> str:
    rows = [
        (m.name, f"{m.parameters:,}", f"{m.max_window_s:g} s", m.start or "none", ", ".join(m.precisions))
        for m in card.members
    ]
    if len(rows) > 1:
        return table([("member", "parameters", "window", "pretrained weights", "precisions"), *rows])
    name, parameters, window, weights, precisions = rows[0]
    return one_line(f"{name}: {parameters} parameters; window {window}; pretrained weights: {weights}; {precisions}.")


def _origin(card: Card) -> Iterator[str]:
    training = card.training
    if training.teacher is not None:
        unlabelled = training.clips.unlabelled
        on = ", also on" if training.clips.train else " on"
        audio = f"{on} {counted(unlabelled, 'unlabelled recording')}" if unlabelled else ""
        yield f"Taught by the model {training.teacher}{audio}."
    if training.background_s:
        examples = "all examples" if training.refit else counted(training.clips.train, "example")
        yield f"It learnt from {examples} and {duration(training.background_s)} of background."
    if training.parents:
        yield f"The mean of the models {some(training.parents)}. Measure it with `hearabouts evaluate`."
    elif training.published:
        yield "It needs no training. To measure it on recordings that carry its labels, use `hearabouts evaluate`."
    elif not training.clips.train:
        yield "It learnt from no labels, so it could not be measured. Fine-tune it on your classes with --init."
    elif training.test is None and training.teacher is not None and card.recipe.get("test_share"):
        yield NO_RESULT
    elif training.test is None and card.is_detector:
        yield "No example was held back for a test. Measure it on annotated recordings with `hearabouts evaluate`."
    elif training.test is None:
        yield "There were no test clips, so the accuracy could not be measured. Add clips or groups."


def _tables(card: Card, by_member: bool) -> Iterator[str]:
    training = card.training
    if training.test is None:
        return
    searched_members = [member for member in card.members if member.epoch]
    # The search may have dropped members, which the first table still has.
    was_searched = card.recipe.get("checkpoints") == "combination" and (len(searched_members) > 1 or training.each_best)
    if was_searched:
        chosen = f"chosen on {card.recipe['select_on']} clips"
        scorer = ", scored by torch in float32" if training.best_combination else ""
        yield _table(f"Best checkpoint of each member, {chosen}{scorer}", training.each_best or training.test)
        yield _table(
            f"Best combination of checkpoints, {chosen}{scorer} (saved)", training.best_combination or training.test
        )
    if by_member and (training.best_combination or not was_searched):
        model = "The model before the refit" if training.refit else "The saved model"
        yield _table(f"{model} on the test clips", training.test)


def _table(title: str, results: Results) -> str:
    mark = " (optimistic)" if results.optimistic else ""
    return f"{title}{mark}:\n{metrics_table('member', member_rows(results))}"


def _notes(card: Card) -> Iterator[str]:
    training = card.training
    if training.test is None:
        yield from card.caveats
    else:
        if events := training.test.events:
            yield from [*describe_events(events).splitlines(), ""]
        yield headline(training.test)
        yield from remarks(training.test)
        if training.clips.train < _FEW_CLIPS and not training.refit:
            test_clips = "test clips" if card.is_detector else counted(training.clips.test, "test clip")
            yield f"With so few clips, --refit may help: the model would also learn from the {test_clips}."
    if not training.clips.train:
        return
    if card.recipe.get("calibrate") and not training.calibrated:
        yield "There were too few clips to calibrate the scores."
    if card.recipe.get("unsure_share") and not card.ensemble[0].familiarity_weights:
        yield "There were too few clips to set the limits for unsure, so unfamiliar sounds may go unmarked."
    if training.silent:
        yield f"Left out as silent: {training.silent}."
    if training.unreadable:
        yield f"Left out as unreadable: {training.unreadable}."
