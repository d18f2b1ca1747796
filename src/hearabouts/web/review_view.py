"""What the review page shows, as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

from hearabouts.errors import HearaboutsError
from hearabouts.review.candidates import Candidate
from hearabouts.review.estimates import BandCounts, precision_at, suggest_threshold
from hearabouts.review.retraining import Retraining, shell_command
from hearabouts.review.session import Review, Step

_SHOWN_PROBLEMS = 5
_NUMBER_KEYS = 9


def state_of(review: Review) -> dict[str, Any]:
    with review.lock:
        table_problem = None
        try:
            review.refresh()
        except HearaboutsError as error:
            table_problem = str(error)
        upcoming = [_candidate(candidate, review) for candidate in review.upcoming()]
        current = review.round
        classes = [_class(label, current.bands.thresholds[label], own) for label, own in current.counts().items()]
        return {
            "model": {"name": current.model.path.name, "sample_rate": current.model.sample_rate},
            "labels": review.known_labels(),
            "likely_labels": review.likely_labels(_NUMBER_KEYS),
            "upcoming": upcoming,
            "open": current.queue.open_counts().total(),
            "search": {
                "is_finished": current.finished.is_set(),
                "recordings": len(review.paths),
                "searched_s": current.searched_s,
                "fraction": min(1.0, current.searched_fraction),
                "problems": current.problems[:_SHOWN_PROBLEMS],
                "problem_count": len(current.problems),
            },
            "table": {
                "name": review.table.path.name,
                "verdicts": Counter(decision.verdict for decision in review.table.decisions),
                "lost": len(review.lost_steps()),
                "problem": table_problem,
            },
            "last": _step(review.steps[-1]) if review.steps else None,
            "classes": classes,
            "detect_command": _detect_command(review, classes),
            "training": {
                "is_possible": find_spec("torch") is not None,
                "has_data": bool(review.data),
                "command": str(review.training_command()),
                "run": _run(review.retraining) if review.retraining else None,
            },
        }


def _candidate(candidate: Candidate, review: Review) -> dict[str, Any]:
    return {
        "id": candidate.id,
        "file": f"{candidate.path.parent.name}/{candidate.path.name}",
        "label": candidate.label,
        "score": candidate.score,
        "threshold": review.round.bands.thresholds[candidate.label],
        "start_s": candidate.span[0],
        "end_s": candidate.span[1],
        "excerpt": {"start_s": candidate.excerpt[0], "end_s": candidate.excerpt[1]},
        "labelled_as": review.round.index.labels_over(candidate),
    }


def _step(step: Step) -> dict[str, str]:
    return {"verdict": step.decision.verdict, "label": step.decision.label, "proposed": step.decision.proposed}


def _class(label: str, threshold: float, counts: Sequence[BandCounts]) -> dict[str, Any]:
    precision, suggested = precision_at(threshold, counts), suggest_threshold(threshold, counts)
    return {
        "label": label,
        "threshold": threshold,
        "precision": asdict(precision) if precision else None,
        "suggested": asdict(suggested) if suggested else None,
        "bands": [
            {
                "low": each.band.low,
                "high": each.band.high,
                "candidates": each.total,
                "reviewed": each.sampled + each.implied,
                "right": each.sampled_right + each.implied_right,
            }
            for each in counts
        ],
    }


def _detect_command(review: Review, classes: Sequence[dict[str, Any]]) -> str | None:
    """`detect` with the suggested thresholds, if any differs from the model's own."""
    options = []
    for each in classes:
        if each["suggested"] and each["suggested"]["threshold"] != each["threshold"]:
            options += ["--threshold", f"{each['label']}={each['suggested']['threshold']:g}"]
    return shell_command(["detect", str(review.round.model.path), "PATH", *options]) if options else None


def _run(run: Retraining) -> dict[str, Any]:
    return {"status": run.status, "folder": str(run.command.output), "elapsed_s": run.elapsed_s, "lines": [*run.lines]}
