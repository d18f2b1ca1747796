"""EfficientAT with its own AudioSet classifier, as an ordinary model folder."""

from pathlib import Path

import numpy as np

from hearabouts.audio.check_signal import check_signal
from hearabouts.destinations.staging import staging_folder
from hearabouts.labelling import MULTI_LABEL
from hearabouts.model.card import Card, ClipCounts, Ensemble, Member, TrainingRecord
from hearabouts.model.folder import write_card
from hearabouts.networks.network import NormalisedNetwork, parameter_count
from hearabouts.networks.registry import architecture_of, fetch_weights
from hearabouts.networks.tagger import NETWORK, SAMPLE_RATE, START, build_tagger, tagger_labels
from hearabouts.training.save.members import write_graph
from hearabouts.training.save.to_onnx import to_onnx
from hearabouts.version import __version__

_WINDOW_S = (1.0, 10.0)  # AudioSet's clips last 10 s
_CAVEAT = "The tagger's makers trained it on AudioSet, whose clips are not recognised as seen."


def write_tagger(destination: Path, mirror: str | None = None) -> None:
    with staging_folder(destination, overwrite=False) as staging:
        weights = fetch_weights(NETWORK, START, mirror)
        assert weights
        labels = tagger_labels(mirror)
        network = NormalisedNetwork(build_tagger(weights, SAMPLE_RATE), normalise=False).eval()

        def exact_logits(windows: np.ndarray) -> np.ndarray:
            return network.run_on_cpu(windows).logits

        member = Member(
            NETWORK,
            NETWORK,
            *_WINDOW_S,
            front_end=architecture_of(NETWORK).front_end,
            parameters=parameter_count(network),
            start=START,
            start_licence=weights.licence,
            start_revision=weights.revision,
        )
        folder, window = staging.stage(), member.window(SAMPLE_RATE)
        sound = check_signal(window.longest)[0]
        member, gap = write_graph(
            member, window, to_onnx(network, window.longest), exact_logits, sound, MULTI_LABEL, folder
        )
        card = Card(
            labels,
            multi_label=True,
            ensemble=[Ensemble([member], rule="mean")],
            training=TrainingRecord(ClipCounts(), export_gap=gap, published=True),
            sample_rate=SAMPLE_RATE,
            caveats=[_CAVEAT],
            versions={"hearabouts": __version__},
        )
        write_card(card, folder)
        staging.publish()
