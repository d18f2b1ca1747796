import csv
import subprocess
import sys
import zipfile

import miniatures
import numpy as np
import pytest
import yaml
from sklearn.metrics import balanced_accuracy_score, log_loss
from sounds import ONE_MEMBER, values, write
from stored_models import edited
from test_package import WITHOUT_TORCH

import hearabouts
from hearabouts.dcase import rules
from hearabouts.inference.model import Model

AUTHOR = """
[[authors]]
lastname = "Last Nämé"
firstname = "No"
email = "name@example.org"
affiliation = { institute = "a: b # c", abbreviation = "007" }
"""
TEAM = "LastName_007"
OUTPUT, META = (f"{TEAM}/task1/{TEAM}_task1a_1/{TEAM}_task1a_1.{end}" for end in ("output.csv", "meta.yaml"))


@pytest.fixture(scope="module")
def tau(tmp_path_factory):
    """One device hears a scene twice, so that the mean over classes differs from that over clips."""
    files, extra = miniatures.tau(), "audio/bus-city-13-1-b.wav\tbus"
    files[extra.split()[0]] = miniatures.wav("hiss", 999)
    files["meta.csv"] += f"{extra}\tcity-13\tb\n".encode()
    files["evaluation_setup/fold1_evaluate.csv"] += f"{extra}\n".encode()
    return miniatures.lay_out(tmp_path_factory.mktemp("tau"), files)


@pytest.fixture(scope="module")
def scenes(tau, recipe):
    settings = [*ONE_MEMBER, "min_window_s=0.4", "max_window_s=0.4", "crop_s=0.4"]
    return hearabouts.train(tau, tau.with_name("scenes"), recipe, settings=settings, report=False)


@pytest.fixture
def place(tmp_path, monkeypatch):
    """The current folder, with an entry file and an evaluation set that is complete at nine clips."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rules, "CLIPS", 9)
    miniatures.lay_out(tmp_path / "eval", miniatures.tau_evaluation(9))
    return miniatures.lay_out(tmp_path, {"entry.toml": AUTHOR.encode()})


@pytest.fixture
def submit(run, place):
    return lambda *args, data="eval": run("submit", "--entry", "entry.toml", "-o", "out.zip", *args, data)


@pytest.fixture
def refused(submit, place, monkeypatch):
    """Expect an error before any evaluation clip is predicted, and no file."""

    def refused(expected, message, *args, **more):
        before = set(place.iterdir())
        with monkeypatch.context() as patch:
            patch.delattr(Model, "predict_files")
            status, out, err = submit(*args, **more)
        assert (status, out, set(place.iterdir())) == (expected, "", before) and message in err, err

    return refused


def unzipped(path="out.zip"):
    with zipfile.ZipFile(path) as package:
        return {name: package.read(name).decode() for name in package.namelist()}


def rows_in(files):
    return list(csv.reader(files[OUTPUT].splitlines(), delimiter="\t"))


def test_a_full_package_is_made_without_torch(scenes, tmp_path):
    miniatures.lay_out(tmp_path, miniatures.tau_evaluation(11_880) | {"entry.toml": AUTHOR.encode()})
    words = ["submit", scenes.path, ".", "--entry", "entry.toml", "-o", "out.zip"]
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and f"{TEAM}_task1a_1" in done.stdout, done.stderr
    files = unzipped(tmp_path / "out.zip")
    header, *rows = rows_in(files)
    assert files.keys() == {OUTPUT, META} and header == ["filename", "scene_label", *scenes.labels]
    assert [row[0] for row in rows] == [f"audio/{number}.wav" for number in range(11_880)]
    expected = np.array([values(scenes.predict(tmp_path / f"audio/{number}.wav")) for number in range(3)])
    scores = np.array([row[2:] for row in rows], float)
    assert np.abs(scores - np.tile(expected, (3960, 1))).max() < 1e-4
    assert [row[1] for row in rows] == [scenes.labels[best] for best in scores.argmax(1)]


def test_the_meta_file_has_the_challenges_metrics_and_keeps_text_as_text(scenes, submit, place):
    (place / "entry.toml").write_bytes(AUTHOR.replace("\n", "\r\n").encode("utf-8-sig"))
    assert submit(scenes.path, data="eval/audio")[0] == 0
    meta = yaml.safe_load(unzipped()[META])
    (author,) = meta["submission"]["authors"]
    assert (author["lastname"], author["firstname"], author["corresponding"]) == ("Last Nämé", "No", True)
    assert (author["affiliation"]["institute"], author["affiliation"]["abbreviation"]) == ("a: b # c", "007")
    assert meta["system"]["complexity"] == {"total_parameters": scenes.card.members[0].parameters}
    assert meta["system"]["external_datasets"] == []
    scored, results = scenes.evaluation.scored, meta["results"]["development_dataset"]
    truth, devices = scored.truth.argmax(1), np.array([sound.clip.device for sound in scored.sounds])
    for found, rows in [(results["overall"], truth >= 0), (results["device_wise"]["b"], devices == "b")]:
        accuracy = 100 * balanced_accuracy_score(truth[rows], scored.scores[rows].argmax(1))
        assert found["accuracy"] == pytest.approx(accuracy, abs=0.005)
        assert found["logloss"] == pytest.approx(log_loss(truth[rows], scored.scores[rows]), abs=1e-4)
    assert results["class_wise"]["bus"]["logloss"] == round(-np.log(scored.scores[truth == 1, 1]).mean(), 4)


def test_an_ensemble_is_measured_on_the_development_set_and_shares_a_package(scenes, tau, submit, refused, place):
    hearabouts.ensemble([scenes, scenes], "both")
    refused(1, "--development", scenes.path, "both")
    systems = '[[systems]]\n[[systems]]\nname = "1.0"\ndescription.data_augmentation = "gain"\n'
    (place / "entry.toml").write_text(AUTHOR + systems, encoding="utf-8")
    assert submit(scenes.path, "both", "--development", tau, data=".")[0] == 0
    first, second = (yaml.safe_load(unzipped()[rules.files_of(TEAM, number)[1]]) for number in (1, 2))
    assert (first["submission"]["name"], second["submission"]["name"]) == ("scenes", "1.0")
    assert second["system"]["description"]["data_augmentation"] == "gain"
    assert second["system"]["complexity"]["total_parameters"] == 2 * scenes.card.members[0].parameters
    assert second["results"] == first["results"]


def test_results_come_only_from_unseen_clips_of_the_official_split(scenes, tau, refused, place):
    seen = scenes.evaluation.scored.sounds[0].fingerprint
    cases = {
        "not the official ones": (lambda card: card["training"]["test"].update(split_kind="held_back"), []),
        "no test clips of device s4": (lambda card: card["training"]["test"]["by_device"].pop("s4"), []),
        "seen 1 of the test clips": (lambda card: card["seen"].update(clips=seen), ["--development", tau]),
    }
    for number, (message, (change, options)) in enumerate(cases.items()):
        refused(1, message, edited(scenes.path, place / f"model{number}", change), *options)


def test_wrong_models_outputs_and_reports_are_refused_at_once(scenes, refused, submit, place):
    refused(
        1, "the ten scenes", edited(scenes.path, place / "other", lambda card: card.update(labels=list("abcdefghij")))
    )
    refused(2, "1 to 4 systems", *[scenes.path] * 5)
    refused(2, "ends in .zip", scenes.path, "-o", "entry.toml", "--overwrite")
    refused(1, "no folder", scenes.path, "-o", "nowhere/out.zip")
    refused(2, "not a PDF", scenes.path, "--report", "entry.toml")
    (place / "paper.zip").write_bytes(b"%PDF-1.7")
    refused(2, "one of the inputs", scenes.path, "--report", "paper.zip", "-o", "paper.zip", "--overwrite")
    (place / "out.zip").write_text("older")
    refused(1, "--overwrite", scenes.path)
    assert (place / "out.zip").read_text() == "older"
    assert submit(scenes.path, "--overwrite")[0] == 0 and OUTPUT in unzipped()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'authors' is missing"),
        ("authors = []", "needs authors"),
        ("[[authors", "entry.toml: Expected"),
        (AUTHOR.replace("email", "e-mail"), "Did you mean 'email'"),
        (AUTHOR.replace("@", " at "), "not an address"),
        (AUTHOR.replace('"No"', '" "'), "empty name"),
        (AUTHOR.replace("Last Nämé", "Ø"), "cannot start a label"),
        (f'label = "A_B_task1a_1"{AUTHOR}', "cannot start a label"),
        (f"{AUTHOR}corresponding = true" * 2, "only one is corresponding"),
        (f'{AUTHOR}[[systems]]\nabbreviation = "12345678901"', "over 10 characters"),
        (f'{AUTHOR}[[systems]]\ndescription.embedding = "x"', "Did you mean 'embeddings'"),
        (f"{AUTHOR}[[systems]]\n[[systems]]", "has 2 for 1"),
    ],
)
def test_a_wrong_entry_file_is_refused_at_once(scenes, refused, place, text, message):
    (place / "entry.toml").write_text(text, encoding="utf-8")
    refused(2, message, scenes.path)


def test_silent_clips_get_even_odds_and_other_bad_ones_stop_it(scenes, tau, submit, refused, place):
    refused(1, "is not the evaluation set", scenes.path, data=tau)
    (clip := place / "eval/audio/4.wav").unlink()
    refused(1, "lacks 1 clip: 4.wav", scenes.path)
    for content in (b"", b"not sound"):
        clip.write_bytes(content)
        refused(1, "1 clip cannot be read: eval/audio/4.wav", scenes.path)
    write(clip, np.full(800, np.nan), subtype="FLOAT")
    status, _, err = submit(scenes.path)
    assert status == 1 and "4.wav: it holds samples that are NaN" in err and not list(place.glob("*out.zip*"))
    write(clip, np.zeros(800))
    status, _, err = submit(scenes.path)
    assert status == 0 and "1 silent clip: 4.wav" in err
    assert rows_in(unzipped())[5] == ["audio/4.wav", "airport", *["0.1"] * 10]


def test_every_path_may_start_in_the_home_folder(scenes, tau, place, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(place))
    (place / "paper.pdf").write_bytes(b"%PDF-1.7")
    monkeypatch.chdir(tau)
    hearabouts.submit(scenes, "~/eval", "~/out.zip", "~/entry.toml", report="~/paper.pdf")
    assert unzipped(place / "out.zip").keys() == {OUTPUT, META, rules.report_of(TEAM)}


def test_the_check_of_the_written_zip_finds_each_broken_rule(scenes, place):
    hearabouts.submit(scenes, "eval", "out.zip", "entry.toml")
    good = unzipped()
    last = good[OUTPUT].splitlines()[-1]

    def row(*fields):
        return {OUTPUT: good[OUTPUT].replace(last, "\t".join(map(str, fields)))}

    def meta(old, new):
        return {META: good[META].replace(old, new)}

    cases = [
        ("sum of 1", row("8.wav", "airport", "nan", *[0] * 9)),
        ("sum of 1", row("8.wav", "airport", 0.9, *[0] * 9)),
        ("sum of 1", row("8.wav", "airport", 1, 0.5, -0.5, *[0] * 7)),
        ("likeliest", row("8.wav", "bus", 1, *[0] * 9)),
        ("one for each", row("7.wav", "airport", 1, *[0] * 9)),
        ("12 fields", row()),
        ("header", {OUTPUT: good[OUTPUT].replace("\t", ",")}),
        ("two files", {f"{TEAM}/task1/notes.txt": ""}),
        ("label is not", meta("task1a_1", "task1a_2")),
        ("too long", meta("abbreviation: scenes", "abbreviation: scenes-of-all")),
        ("corresponding", meta("corresponding: true", "corresponding: false")),
        ("must be a list", meta("external_datasets: []", "external_datasets: null")),
        ("source_code' is missing", meta("  source_code: null\n", "")),
        ("no results for s6", meta(" s6:", " s7:")),
    ]
    for message, change in cases:
        (place / "bad.zip").write_bytes(miniatures.pack("bad.zip", good | change))
        with pytest.raises(hearabouts.HearaboutsError, match=message):
            rules.check_package(place / "bad.zip")
