import numpy as np
import pytest
from sklearn import metrics

from hearabouts.evaluation.calibration import calibrate
from hearabouts.evaluation.metrics import figures
from hearabouts.evaluation.search import best_combination
from hearabouts.inference.scores import Pool, member_scores, team_scores, to_scores
from hearabouts.model.card import Member, Team


def draw(count, classes=4, seed=0):
    """Logits, and truth that follows them, so that they are perfectly calibrated."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(count, classes))
    return logits, np.eye(classes, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]


def team(count, rule):
    return Team([Member(f"m{index}", "", 1, 1) for index in range(count)], rule)


def test_figures_equal_scikit_learns():
    logits, truth = draw(300)
    scores, true = to_scores(logits, False), truth.argmax(1)
    found = figures(truth, scores, False)
    assert found.accuracy == pytest.approx(metrics.accuracy_score(true, scores.argmax(1)))
    assert found.macro_accuracy == pytest.approx(metrics.balanced_accuracy_score(true, scores.argmax(1)))
    assert found.log_loss == pytest.approx(metrics.log_loss(true, scores))


def test_mean_average_precision_equals_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    scores = rng.random((200, 5)).round(1)
    truth = rng.random((200, 5)) < scores / 2
    assert figures(truth, scores, True).mean_average_precision == pytest.approx(
        metrics.average_precision_score(truth, scores)
    )


def test_the_interval_is_wilsons_and_widens_when_groups_fail_together():
    truth, scores = np.eye(2, dtype=bool)[[0] * 100], np.eye(2)[[0] * 80 + [1] * 20]
    assert figures(truth, scores, False, np.arange(100)).accuracy_interval == pytest.approx((0.711, 0.867), abs=0.001)
    assert figures(truth, scores, False, np.arange(100) // 10).accuracy_interval == pytest.approx(
        (0.490, 0.943), abs=0.001
    )


def test_the_papers_rule_is_the_mean_of_softmax_over_windows_and_members():
    windows = np.log([[[0.9, 0.1], [0.5, 0.5]], [[0.2, 0.8], [0.4, 0.6]]])
    pools = [Pool("mean", False), Pool("mean", False)]
    for pool, logits in zip(pools, windows, strict=True):
        pool.add(np.ones(2), np.zeros((2, 1)), logits + 3)
    np.testing.assert_allclose(team_scores(team(2, "mean"), [pool.logits for pool in pools], False), [0.5, 0.5])


def test_the_best_combination_need_not_hold_the_best_checkpoints():
    truth = np.eye(2, dtype=bool)[[0] * 4]

    def logits(*right):
        return np.log([[share, 1 - share] for share in right])

    best, other = logits(0.9, 0.9, 0.9, 0.3), logits(0.9, 0.4, 0.4, 0.9)
    assert best_combination([[best], [best, other]], truth, "mean", False) == [0, 1]
    assert best_combination([[best], [logits(0.01, 0.01, 0.01, 0.01)]], truth, "mean", False, may_drop=True) == [
        0,
        None,
    ]


def test_calibration_undoes_overconfidence_and_trusts_the_better_member():
    logits, truth = draw(3000)
    own = [3 * logits, draw(3000, seed=1)[0] + logits]
    calibrate(fitted := team(2, "log"), own, truth, False)
    assert fitted.members[0].temperature == pytest.approx(3, rel=0.1)
    assert fitted.members[0].weight > 3 * fitted.members[1].weight
    assert figures(truth, team_scores(fitted, own, False), False).calibration_error < 0.03


def test_multi_label_calibration_finds_scale_and_offset():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, 4)) - 2
    truth = rng.random(logits.shape) < to_scores(logits, True)
    calibrate(fitted := team(1, "log"), [logits / 2 + 3], truth, True)
    assert np.abs(member_scores(fitted, [logits / 2 + 3], True)["m0"] - to_scores(logits, True)).mean() < 0.02
