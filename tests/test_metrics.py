import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from hearabouts.evaluation.calibration import calibrate, calibrated_loss, with_unsure_threshold
from hearabouts.evaluation.intervals import fraction_interval, loss_interval, t_quantile
from hearabouts.evaluation.metrics import compute_metrics, with_precision_interval
from hearabouts.evaluation.search import best_combination
from hearabouts.inference.out_of_distribution import familiarity, signals
from hearabouts.inference.scores import WindowPool, ensemble_scores, member_scores
from hearabouts.labelling import MULTI_LABEL, SINGLE_LABEL
from hearabouts.model.card import Ensemble, Member


def draw(count, classes=4, seed=0):
    """Logits, and truth that follows them, so that they are perfectly calibrated."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(count, classes))
    return logits, np.eye(classes, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]


def ensemble(count, rule):
    return Ensemble([Member(f"m{index}", "", 1, 1) for index in range(count)], rule)


def test_metrics_equal_scikit_learns():
    logits, truth = draw(300)
    scores, true = SINGLE_LABEL.to_scores(logits), truth.argmax(1)
    found = compute_metrics(truth, scores, SINGLE_LABEL)
    assert found.accuracy == pytest.approx(metrics.accuracy_score(true, scores.argmax(1)))
    assert found.macro_accuracy == pytest.approx(metrics.balanced_accuracy_score(true, scores.argmax(1)))
    assert found.log_loss == pytest.approx(metrics.log_loss(true, scores))


def test_mean_average_precision_equals_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    scores = rng.random((200, 5)).round(1)
    truth = rng.random((200, 5)) < scores / 2
    assert compute_metrics(truth, scores, MULTI_LABEL).mean_average_precision == pytest.approx(
        metrics.average_precision_score(truth, scores)
    )


def test_the_interval_is_wilsons_and_widens_when_groups_fail_together():
    truth, scores = np.eye(2, dtype=bool)[[0] * 100], np.eye(2)[[0] * 80 + [1] * 20]
    for group_size, wilsons in [(1, (0.711, 0.867)), (10, (0.490, 0.943)), (100, (0.133, 0.990))]:
        found = compute_metrics(truth, scores, SINGLE_LABEL, np.arange(100) // group_size)
        assert found.accuracy_interval == pytest.approx(wilsons, abs=0.001)  # for 100, 10 and 1 clips


@pytest.mark.parametrize("degrees", [1, 1.3, 2, 4.5, 9, 30, 1000, 100_000])
def test_the_t_quantile_equals_scipys(degrees):
    assert t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-4)


def accuracy_coverage(sizes, beta, trials=3000):
    """How often the interval holds the true mean, when each group's accuracy comes from a beta distribution."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    weights, covered = np.full(len(groups), 1 / len(groups)), 0
    for _ in range(trials):
        is_right = rng.random(len(groups)) < rng.beta(*beta, len(sizes))[groups]
        low, high = fraction_interval(is_right, weights, groups)
        covered += low <= beta[0] / sum(beta) <= high
    return covered / trials


@pytest.mark.parametrize(("groups", "most"), [(2, 1), (3, 1), (5, 1), (10, 0.98), (50, 0.97)])
def test_the_accuracys_interval_covers_the_truth_with_few_groups(groups, most):
    assert 0.93 <= accuracy_coverage([50] * groups, (4, 1)) <= most


@pytest.mark.parametrize("beta", [(1, 1), (0.5, 0.5), (20, 20), (19, 1)])
@pytest.mark.parametrize("sizes", [[50] * 4, [50] * 10, [200, 50, 20, 20, 10, 10, 5, 5], [1] * 200])
def test_it_covers_the_truth_for_other_distributions_and_unequal_groups(sizes, beta):
    assert accuracy_coverage(sizes, beta, 1000) >= 0.92


def loss_coverage(count, trials=2000):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(count), 50)
    intervals = (loss_interval(rng.exponential(rng.gamma(4, 0.25, count)[groups]), groups) for _ in range(trials))
    return np.mean([low <= 1 <= high for low, high in intervals])


@pytest.mark.parametrize("groups", [2, 3, 5, 10])
def test_the_log_losss_interval_covers_the_truth_with_few_groups(groups):
    assert 0.92 <= loss_coverage(groups) <= 0.97


def detections(rng, count, size):
    """Three labels, which are easier to detect in some groups than in others."""
    groups = np.repeat(np.arange(count), size)
    truth = rng.random((len(groups), 3)) < 0.3
    scores = MULTI_LABEL.to_scores(truth * rng.uniform(0.5, 3, count)[groups, None] + rng.normal(size=truth.shape))
    return truth, scores, groups


def precision_interval_of(truth, scores, groups):
    found = with_precision_interval(compute_metrics(truth, scores, MULTI_LABEL), truth, scores, groups)
    return found.mean_average_precision_interval


def precision_coverage(count, size, trials=60):
    rng = np.random.default_rng(0)
    true = compute_metrics(*detections(rng, 20_000, 5)[:2], MULTI_LABEL).mean_average_precision
    intervals = (precision_interval_of(*detections(rng, count, size)) for _ in range(trials))
    return np.mean([low <= true <= high for low, high in intervals])


def test_the_mean_average_precisions_interval_covers_the_truth_with_three_groups():
    assert precision_coverage(3, 50) >= 0.93


def test_one_group_gives_no_narrow_interval():
    truth, scores, groups = detections(np.random.default_rng(0), 1, 500)
    low, high = precision_interval_of(truth, scores, groups)
    assert high - low > 0.75 and compute_metrics(truth, scores, MULTI_LABEL, groups).log_loss_interval is None


def test_the_papers_rule_is_the_mean_of_softmax_over_windows_and_members():
    windows = np.log([[[0.9, 0.1], [0.5, 0.5]], [[0.2, 0.8], [0.4, 0.6]]])
    pools = [WindowPool("mean", SINGLE_LABEL), WindowPool("mean", SINGLE_LABEL)]
    for pool, logits in zip(pools, windows, strict=True):
        pool.add(np.ones(2), np.zeros((2, 1)), logits + 3)
    np.testing.assert_allclose(
        ensemble_scores(ensemble(2, "mean"), [pool.logits for pool in pools], SINGLE_LABEL), [0.5, 0.5]
    )


def test_the_best_combination_need_not_hold_the_best_checkpoints():
    truth = np.eye(2, dtype=bool)[[0] * 4]

    def logits(*right):
        return np.log([[score, 1 - score] for score in right])

    best, other = logits(0.9, 0.9, 0.9, 0.3), logits(0.9, 0.4, 0.4, 0.9)
    assert best_combination([[best], [best, other]], truth, "mean", SINGLE_LABEL) == [0, 1]
    assert best_combination([[best], [logits(0.01, 0.01, 0.01, 0.01)]], truth, "mean", SINGLE_LABEL, may_drop=True) == [
        0,
        None,
    ]


def test_calibration_undoes_overconfidence_and_trusts_the_better_member():
    logits, truth = draw(3000)
    own = [3 * logits, draw(3000, seed=1)[0] + logits]
    fitted = calibrate(ensemble(2, "log"), own, truth, SINGLE_LABEL)
    assert fitted.members[0].temperature == pytest.approx(3, rel=0.1)
    assert fitted.members[0].weight > 3 * fitted.members[1].weight
    assert compute_metrics(truth, ensemble_scores(fitted, own, SINGLE_LABEL), SINGLE_LABEL).calibration_error < 0.03


def test_multi_label_calibration_finds_scale_and_offset():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, 4)) - 2
    truth = rng.random(logits.shape) < MULTI_LABEL.to_scores(logits)
    fitted = calibrate(ensemble(1, "log"), [logits / 2 + 3], truth, MULTI_LABEL)
    assert (
        np.abs(member_scores(fitted, [logits / 2 + 3], MULTI_LABEL)["m0"] - MULTI_LABEL.to_scores(logits)).mean() < 0.02
    )


def test_the_calibrated_loss_does_not_depend_on_the_logits_scale():
    logits, truth = draw(3000)
    expected = metrics.log_loss(truth.argmax(1), SINGLE_LABEL.to_scores(logits))
    assert [calibrated_loss(scale * logits, truth, SINGLE_LABEL) for scale in (0.3, 5)] == pytest.approx(
        [expected] * 2, abs=0.01
    )


def test_the_unsure_threshold_leaves_the_asked_fraction_under_it():
    logits, truth = draw(2000)
    similarities = [np.random.default_rng(1).normal(size=(2000, 2))]
    fitted = with_unsure_threshold(ensemble(1, "log"), [logits], similarities, truth, SINGLE_LABEL, 0.1)
    values = familiarity(fitted, signals(fitted, [logits], similarities, SINGLE_LABEL))
    assert np.mean(values < 0) == pytest.approx(0.1, abs=0.01)
