"""Choosing checkpoints and members, the paper's two tables, and the check of an exported graph."""

import numpy as np
import pytest
import torch
from sounds import KINDS, RATE, sound

import hearabouts
from hearabouts.audio.windows import WindowRange
from hearabouts.evaluation.summary import summary
from hearabouts.labelling import MULTI_LABEL, SINGLE_LABEL
from hearabouts.model.card import Member
from hearabouts.networks.network import NormalisedNetwork
from hearabouts.networks.registry import build_network
from hearabouts.training import selection
from hearabouts.training.loop.checkpoints import CheckpointStore
from hearabouts.training.save.to_onnx import check_export, to_onnx

# Sure of the next class after the one that the sound's pitch gives, whatever it is taught.
CONTRARY = """
import torch

class Contrary(torch.nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))
        self.register_buffer("centres", torch.tensor([0.01, 0.9, 2.0]))  # of hum, chirp and hiss

    def forward(self, waveform):
        change = (waveform[:, 1:] - waveform[:, :-1]).square().mean(1, keepdim=True)
        return change, -100 * (change - self.centres).abs() + 0 * self.unused
"""


def test_choose_members_leaves_out_a_member_that_harms_the_ensemble(data, recipe, tmp_path):
    (tmp_path / "contrary.py").write_text(CONTRARY)
    (tmp_path / "r.toml").write_text(
        recipe.read_text() + '[members.bad]\nnetwork = "contrary.py:Contrary"\nepochs = 1\n'
    )
    settings = ["members=vgg,bad", "calibrate=false", "faster_forms=false", "choose_members=true"]
    model = hearabouts.train(data, tmp_path / "m", tmp_path / "r.toml", settings=settings)
    assert [member.name for member in model.card.members] == ["vgg"] and not list(model.path.glob("bad*"))
    with_both = model.card.training.each_best
    assert with_both.members["bad"].accuracy == 0 and with_both.accuracy < 0.1 < 0.9 < model.evaluation.accuracy
    assert model.predict(sound("hum", seed=50), RATE).label == "hum"


def test_both_tables_hold_torchs_float32_scores_of_their_checkpoints(data, recipe, tmp_path, monkeypatch):
    weights = {}
    offer = CheckpointStore.offer

    def remember(store, checkpoint, network, logits):
        weights[store.folder.name, checkpoint.epoch] = {
            key: value.clone() for key, value in network.state_dict().items()
        }
        offer(store, checkpoint, network, logits)

    monkeypatch.setattr(CheckpointStore, "offer", remember)
    monkeypatch.setattr(selection, "best_combination", lambda *_, **__: [1, 0])  # vgg's second best checkpoint
    monkeypatch.setattr("hearabouts.training.save.precisions.MOST_SHIFT", 1)  # the saved model then runs in int8
    settings = ["epochs=3", "calibrate=false", "min_window_s=1.5", "max_window_s=1.5"]
    model = hearabouts.train(data, tmp_path / "m", recipe, settings=settings)
    test = model.evaluation.scored
    clips = torch.from_numpy(np.stack([each.read_looped(0, 3 * RATE // 2) for each in test.sounds]))

    def scores(name, epoch):
        member = model.card.recipe["members"][name]
        network = build_network(member["network"], len(KINDS), RATE, options=member["options"])
        network.load_state_dict(weights[name, epoch])
        with torch.no_grad():
            return NormalisedNetwork(network, True).eval()(clips)[1].softmax(1).numpy()

    training = model.card.training
    assert training.each_best.epochs["vgg"] != training.best_combination.epochs["vgg"] == model.card.members[0].epoch
    for table in (training.each_best, training.best_combination):
        own = {name: scores(name, epoch) for name, epoch in table.epochs.items()}
        for metrics, expected in [*((table.members[name], own[name]) for name in own), (table, sum(own.values()) / 2)]:
            assert metrics.log_loss == pytest.approx(-np.log(expected[test.truth]).mean(), abs=2e-5)
            assert metrics.accuracy == np.mean(expected.argmax(1) == test.truth.argmax(1))
    assert "int8" in model.precisions.values() and training.test.log_loss != training.best_combination.log_loss
    assert summary(model.card).count("scored by torch in float32") == 2


@pytest.mark.parametrize("labelling", [MULTI_LABEL, SINGLE_LABEL], ids=["sigmoid", "softmax"])
@pytest.mark.parametrize("bias", [0, -20], ids=["doubtful", "saturated"])
def test_a_graph_whose_logits_are_all_off_by_5_fails_the_export_check(labelling, bias):
    network = NormalisedNetwork(build_network("vgg12", 3, RATE, options={"width": 0.06}), True).eval()
    torch.nn.init.constant_(network.network.classifier.bias, bias)
    graph = to_onnx(network, RATE).SerializeToString()

    def check(offset):
        def exact_logits(windows):
            return network(torch.from_numpy(windows))[1].detach().numpy() + offset

        return check_export(
            Member("m", "vgg12", 1, 1), WindowRange(RATE, RATE), graph, exact_logits, sound("hum"), labelling
        )

    assert check(0) < 1e-5
    with pytest.raises(hearabouts.HearaboutsError, match="5 in logits"):
        check(5)
