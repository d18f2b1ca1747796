"""What a user asked `train` or `crossval` for, with every name resolved. Needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hearabouts.data.clips import Clip, Dataset
from hearabouts.evaluation.seen import SeenIndex
from hearabouts.inference.model import Model
from hearabouts.model.card import Seen
from hearabouts.training.detection.background import BackgroundSources
from hearabouts.training.recipes.loading import GivenKey
from hearabouts.training.recipes.schema import Recipe


@dataclass(frozen=True)
class Request:
    dataset: Dataset
    recipe: Recipe
    seed: int = 0
    device: str | None = None
    deadline: float | None = None  # on the monotonic clock
    init: Model | None = None
    teacher: Model | None = None
    unlabelled: Sequence[Clip] = ()
    is_pretraining: bool = False  # whether the teacher gives all labels; see `distil.pretraining`
    background: BackgroundSources | None = None  # a detector's, and None for a classifier
    test_fold: int | str | None = None
    refit: bool = False
    given_keys: Sequence[GivenKey] = ()  # the recipe keys that the user wrote
    recipe_file: Path | None = None

    @property
    def fewest_classes(self) -> int:
        return 1 if self.background else 2

    def may_test_on(self, clip: Clip) -> bool:
        """A detector is not tested on reviewed detections: a model picked them, and they are its best examples."""
        return self.background is None or clip.source not in self.dataset.partial_sources

    @property
    def prior_models(self) -> list[Model]:
        """The models that the run builds on. What they have seen, the new model has seen too."""
        return [model for model in (self.init, self.teacher) if model]

    @property
    def prior_seen(self) -> Seen:
        return Seen.union(model.card.seen for model in self.prior_models)

    @cached_property
    def seen_before(self) -> SeenIndex:
        return SeenIndex(self.prior_seen)

    @property
    def inputs(self) -> list[Path]:
        """All that the run reads, which none of its outputs may replace."""
        paths = [*self.dataset.files, *(clip.path for clip in self.unlabelled)]
        paths += [clip.path for clip in self.background.recordings] if self.background else []
        paths += [model.path for model in self.prior_models]
        return [*paths, self.recipe_file] if self.recipe_file else paths


@dataclass(frozen=True)
class Output:
    path: Path
    resume: bool = False
    overwrite: bool = False
