"""What a model folder says about its training, as text."""

from collections.abc import Mapping
from typing import Any

from hearabouts.errors import some
from hearabouts.evaluation.results import figures_table, headline, remarks
from hearabouts.model.card import Card
from hearabouts.text import counted, one_line, table

NO_FIGURE = (
    "No test clips are new to the teacher, so the student has no figure. "
    "For one, use a teacher that kept test clips back: not refitted, and not selected on them."
)


def summary(card: Card) -> str:
    rows = [
        [m.name, f"{m.parameters:,}", f"{m.max_window_s:g} s", m.start or "random", ", ".join(m.precisions)]
        for m in card.members
    ]
    parts = [
        one_line(f"{len(card.labels)} labels{', several a clip' * card.multi_label}: {some(card.labels, 12)}."),
        table([["member", "parameters", "window", "start weights", "precisions"], *rows]),
    ]
    training = card.training
    if "teacher" in training:
        extra = training["clips"]["unlabelled"]
        also = f", also on {counted(extra, 'unlabelled recording')}" * bool(extra)
        parts.append(one_line(f"Taught by the model {training['teacher']}{also}."))
    if "parents" in training:
        parts.append(f"The mean of the models {some(training['parents'])}. Measure it with `hearabouts evaluate`.")
    elif "test" not in training:
        lack = "There were no test clips, so the accuracy could not be measured. Add clips or groups."
        parts.append(NO_FIGURE if "teacher" in training and card.recipe["test_share"] else lack)
    elif any(training["test"]["epochs"].values()) and card.recipe["checkpoints"] != "last":
        chosen = f"chosen on {card.recipe['select_on']} clips"
        parts.append(_figures(f"Best checkpoint of each member, {chosen}", training.get("each_best", training["test"])))
        if card.recipe["checkpoints"] == "combination":
            parts.append(_figures(f"Best combination of checkpoints, {chosen} (saved)", training["test"]))
    else:
        parts.append(_figures("Test clips", training["test"]))
    notes = [headline(training["test"]), *remarks(training["test"])] if "test" in training else list(card.caveats)
    if card.recipe.get("calibrate") and not training.get("calibrated"):
        notes.append("There were too few clips to calibrate the scores.")
    if card.recipe.get("unsure_share") and not card.ensemble[0].familiarity_weights:
        notes.append(
            "There were too few clips to learn what is unlike them, so only --min-score marks sounds as unsure."
        )
    notes += (f"Left out as {why}: {training[why]}." for why in ("silent", "unreadable") if training.get(why))
    return "\n\n".join([*parts, "\n".join(map(one_line, notes))]).rstrip()


def _figures(title: str, plain: Mapping[str, Any]) -> str:
    rows = {
        f"{name} (epoch {epoch})" if (epoch := plain["epochs"][name]) else name: row
        for name, row in plain["members"].items()
    }
    return f"{title}{' (optimistic)' * plain['optimistic']}:\n{figures_table('member', rows | {'ensemble': plain})}"
