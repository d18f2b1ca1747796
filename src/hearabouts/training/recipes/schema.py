"""The keys of a recipe, with their types, ranges and defaults."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hearabouts.audio import DEFAULT_RATE
from hearabouts.model.card import Rule, SampleRate
from hearabouts.schema import to_plain

Fraction = Annotated[float, Meta(ge=0, le=1)]
PartialFraction = Annotated[float, Meta(ge=0, le=0.9)]
Amount = Annotated[float, Meta(ge=0, le=100)]
Seconds = Annotated[float, Meta(ge=0.05, le=30)]
Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Few = Annotated[int, Meta(ge=0, le=100)]
Limit = Annotated[int, Meta(ge=0, le=10**15)]

PATH_KEYS = ("network", "start", "device_responses")  # the keys of a member that may hold a path


class MemberRecipe(Struct, frozen=True, forbid_unknown_fields=True):
    network: str
    options: dict[str, Any] = {}
    start: str = ""
    frozen: bool = False
    normalise: bool = True
    min_window_s: Seconds = 1.0
    max_window_s: Seconds = 1.0
    # A trained member
    crop_s: Seconds = 1.0
    epochs: Count = 200
    batch_size: Annotated[int, Meta(ge=2, le=65_536)] = 64
    min_steps: Count = 16
    optimiser: Literal["adam", "adamw", "muon"] = "adam"
    rate: Annotated[float, Meta(ge=1e-9, le=10)] = 1e-3  # the learning rate
    pretrained_rate_share: Amount = 0.1
    schedule: Literal["decay", "cosine"] = "decay"
    rate_decay: Amount = 0.0
    warmup_share: Fraction = 0.0
    weight_decay: Amount = 0.0
    dropout: PartialFraction = 0.0
    averaging_share: Fraction = 0.0
    label_smoothing: PartialFraction = 0.0
    time_share: Annotated[float, Meta(ge=0.001, le=1000)] = 1.0
    compile: bool = False
    # For embedded targets
    precision: Literal["auto", "int8"] = "auto"
    most_bytes: Limit = 0
    most_macs: Limit = 0
    # With a teacher
    teacher_views: Annotated[int, Meta(ge=0, le=10_000)] = 8
    teacher_share: Fraction = 0.8
    teacher_temperature: Annotated[float, Meta(ge=0.1, le=100)] = 2.0
    teacher_hints: Amount = 12.0  # the weight of feature distillation
    # A frozen member
    views: Few = 0
    view_weight: Annotated[float, Meta(ge=0.001, le=100)] = 1.0
    penalties: tuple[float, ...] = (0.03, 0.15, 0.75)
    # Augmentation
    gain_db: Amount = 0.0
    noise_db: tuple[float, ...] = ()
    mixup_alpha: Amount = 0.0
    speed: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    device_share: Fraction = 0.0
    device_responses: str = ""
    masks: Few = 0
    mask_share: Fraction = 0.25
    mixstyle_share: Fraction = 0.0


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    members: dict[str, MemberRecipe]
    name: str = ""
    sample_rate: SampleRate = DEFAULT_RATE
    test_share: PartialFraction = 0.2
    validation_share: PartialFraction = 0.1
    select_on: Literal["validation", "test"] = "validation"
    checkpoints: Literal["combination", "each", "last"] = "combination"
    keep_checkpoints: Count = 5
    choose_members: bool = False
    rule: Rule = "mean"
    balance: bool = False
    calibrate: bool = False
    unsure_share: PartialFraction = 0.06
    bfloat16: bool = True
    faster_forms: bool = True

    @property
    def trains_networks(self) -> bool:
        return not all(member.frozen for member in self.members.values())

    def portable(self) -> dict[str, Any]:
        """The resolved recipe as plain values, with no absolute path."""
        plain = to_plain(self)
        for member in plain["members"].values():
            for key in PATH_KEYS:
                member[key] = portable_name(member[key])
        return plain


def portable_name(source: str) -> str:
    """Of a path that leads out of the working folder, only the last part: a model gives no such path away."""
    return Path(source).name if Path(source).is_absolute() or source.startswith(("~", ".")) else source
