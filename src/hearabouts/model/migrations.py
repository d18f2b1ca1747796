"""Reading the cards of earlier formats. The folder itself is never changed."""

from typing import Any

_SPLIT_KINDS = {"the data's own": "official", "fold": "fold", "held back": "held_back"}


def migrate(card: dict[str, Any]) -> dict[str, Any]:
    """Give a parsed `model.json` the keys of the newest format. `format_version` stays, as it describes the files."""
    if card["format_version"] == 1:
        _from_format_1(card)
    return card


def _from_format_1(card: dict[str, Any]) -> None:
    card["seen"]["format_1"] = True
    for ensemble in card["ensemble"]:
        for member in ensemble["members"]:
            member["front_end"] = _front_end_in_format_1(member["network"])
            member["from_model"] = member["start"].startswith("the model ")
    training = card["training"]
    training.setdefault("clips", {})
    for results in filter(None, [training.get("test"), training.get("each_best")]):
        kinds = (kind for words, kind in _SPLIT_KINDS.items() if results["split"].startswith(words))
        results["split_kind"] = next(kinds, "held_back")


def _front_end_in_format_1(network: str) -> str:
    if network == "onnx" or ":" in network:
        return "unknown"
    return "learned" if network in ("aclnet", "aclresnet50") else "spectrogram"


def tensor_name(saved: str) -> str:
    """The name of a listed network's tensor. Format 1 called the backbone `trunk`, and `ensemble` copies such files."""
    return "backbone." + saved.removeprefix("trunk.") if saved.startswith("trunk.") else saved
