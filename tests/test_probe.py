"""The ridge solver behind frozen members, principal components, and the caches on the way."""

import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge as TheirRidge
from sounds import write_classes

import hearabouts
from hearabouts.training import fitting
from hearabouts.training.pca import principal_components
from hearabouts.training.probe.ridge import Ridge, Rows


@pytest.mark.parametrize(("rows", "size"), [(30, 50), (2500, 6)], ids=["dual", "streamed"])
def test_ridge_and_its_out_of_fold_scores_equal_scikit_learns(rows, size):
    rng = np.random.default_rng(0)
    features = rng.normal(3, rng.uniform(1, 5, size), (rows, size)).astype(np.float32)
    truth, weights, folds = rng.random((rows, 2)) < 0.5, rng.uniform(0.5, 2, rows), np.arange(rows) % 3
    whole = Rows(features, truth, weights, folds, scored=folds == 1)
    ridge = Ridge(lambda: (Rows(*part) for part in zip(*(np.array_split(each, 7) for each in whole), strict=True)))
    standard = np.column_stack([(features - features.mean(0)) / ridge.scale.numpy(), np.ones(rows)])

    def theirs(used):
        fitted = TheirRidge(0.3, fit_intercept=False).fit(standard[used], truth[used], weights[used] / weights.mean())
        return 12 * (fitted.predict(standard) - 0.5)

    np.testing.assert_allclose(ridge.head(0.3)(features), theirs(folds >= 0), atol=2e-3)
    np.testing.assert_allclose(ridge.out_of_fold([0, 1, 2], [0.3])[0], theirs(folds != 1)[folds == 1], atol=2e-3)


def test_ridge_never_holds_the_targets_of_all_rows():
    def read():
        for start in range(0, 100_000, 1000):
            rng = np.random.default_rng(start)
            classes, index = rng.integers(500, size=1000), start + np.arange(1000)
            yield Rows(
                rng.normal(size=(1000, 4)), classes[:, None] == np.arange(500), np.ones(1000), index % 2, index < 10
            )

    tracemalloc.start()
    logits = Ridge(read).out_of_fold([0, 1], [0.1, 1])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert logits.shape == (2, 10, 500) and peak < 10e6  # all targets would take 50 MB even as booleans


def test_principal_components_equal_scikit_learns():
    rows = np.random.default_rng(0).normal(size=(20, 30)).astype(np.float32)
    ours, theirs = principal_components(torch.from_numpy(rows - rows.mean(0)), 5), PCA(5).fit(rows)
    np.testing.assert_allclose(np.abs(ours.directions.numpy()[::-1] @ theirs.components_.T), np.eye(5), atol=1e-3)
    np.testing.assert_allclose(ours.sums_of_squares.numpy()[::-1], theirs.singular_values_**2, rtol=1e-4)


def test_a_view_counts_for_view_weight_times_its_clip(data, frozen_recipe, tmp_path, monkeypatch):
    weights = []

    def watched(read):
        if not weights:  # the classifier is fitted first, and then its presence head
            weights.extend(rows.weights for rows in read())
        return Ridge(read)

    monkeypatch.setattr("hearabouts.training.probe.linear_probe.Ridge", watched)
    settings = ["members=two", "faster_forms=false", "view_weight=0.25"]
    hearabouts.train(data, tmp_path / "m", frozen_recipe, settings=settings, report=False)
    assert len(weights) == 2 * 54
    np.testing.assert_allclose(weights[1::2], 0.25 * np.array(weights[::2]), rtol=1e-3)


def test_damaged_cache_files_are_rebuilt_and_change_no_score(data, frozen_recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_CACHE", str(tmp_path / "cache"))

    def scores(name):
        return hearabouts.train(data, tmp_path / name, frozen_recipe, settings=["members=two"]).evaluation.scored.scores

    before = scores("first")
    for kind in ("embeddings", "encoders", "audio"):
        files = [path for path in (tmp_path / "cache" / kind).iterdir() if path.name != "swept"]
        assert files
        for number, path in enumerate(files):
            size = path.stat().st_size
            if number % 3 == 2 and kind != "audio":
                path.write_bytes(bytes(size // 2) + path.read_bytes()[size // 2 :])
            else:
                os.truncate(path, 0 if number % 3 else size // 2)
    np.testing.assert_allclose(scores("second"), before, atol=1e-3)


def test_recordings_that_are_unplugged_after_decoding_do_not_stop_training(frozen_recipe, tmp_path, monkeypatch):
    card = write_classes(tmp_path / "card", sites=5, takes=1, seed=9)
    rows = "".join(f"{path},{path.parts[-3]},0.1,1.4\n" for path in card.rglob("*.wav"))
    (tmp_path / "t.csv").write_text(f"file,label,start,end\n{rows}")
    train_networks = fitting._train_networks
    monkeypatch.setattr(fitting, "_train_networks", lambda *a: (shutil.rmtree(card), train_networks(*a))[1])
    model = hearabouts.train(tmp_path / "t.csv", tmp_path / "m", frozen_recipe, settings=["members=two"])
    assert not card.exists() and model.evaluation.clips == 3 and Path(tmp_path / "m.report.html").exists()


def test_a_wrong_member_is_refused_before_any_audio_is_decoded(data, frozen_recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_CACHE", str(tmp_path / "cache"))
    with pytest.raises(hearabouts.HearaboutsError, match="no option 'depth'"):
        hearabouts.train(data, tmp_path / "m", frozen_recipe, settings=["options.depth=3"])
    assert not (tmp_path / "cache/audio").exists()
