"""Runs the commands of docs/research.md, as they stand there."""

import re
import shlex
import zipfile
from pathlib import Path

import miniatures
import pytest
import yaml

import hearabouts
from hearabouts.dcase import rules
from hearabouts.model.card import ClipCounts

PAGE = (Path(__file__).parents[1] / "docs" / "research.md").read_text()
SHRINK = ["options.width=0.06", "epochs=2", "min_steps=2", "validation_share=0.3", "faster_forms=false"]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_page_leads_from_nothing_to_two_tables_and_a_submission(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rules, "CLIPS", 12)
    miniatures.lay_out(tmp_path / "data/audioset", miniatures.audioset())
    miniatures.lay_out(tmp_path, {"entry.toml": blocks("toml")[0].encode(), "report.pdf": b"%PDF-1.7"})
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(miniatures.efficientat_library(tmp_path / "weights")))
    printed = {}
    with miniatures.mirror_of(monkeypatch) as mirror:
        mirror.offer("tau2020", miniatures.tau())
        mirror.offer("tau2020-evaluation", miniatures.tau_evaluation(rules.CLIPS))
        for program, *words in map(shlex.split, "".join(blocks("sh")).splitlines()):
            shrink = ["--no-report", *(f"--set={setting}" for setting in SHRINK)] * (words[0] == "train")
            status, out, err = run(*words, *shrink)
            assert (program, status) == ("hearabouts", 0), err
            if "-o" in words:
                printed[words[words.index("-o") + 1]] = out

    for model, chosen in [("scenes", "validation clips"), ("scenes-as-published", r"test clips.* \(optimistic\)")]:
        for title in ("Best checkpoint of each member", "Best combination of checkpoints"):
            rows = "".join(rf"{row} .* 90 .*\n" for row in ("aclnet", "aclresnet50", "vgg12", "ensemble"))
            assert re.search(rf"{title}, chosen on {chosen}.*\n.*\n{rows}", printed[model])
    scenes, refitted = (hearabouts.load(name).card for name in ("scenes", "scenes-all"))
    assert [member.start for member in refitted.members] == ["the model pretrained"] * 3
    with pytest.raises(hearabouts.HearaboutsError, match="trained or selected on all 90"):
        hearabouts.evaluate("scenes-all", "data/tau2020")

    assert hearabouts.load("taught").card.training.clips == ClipCounts(unlabelled=30)

    with zipfile.ZipFile("submission.zip") as package:
        meta = yaml.safe_load(package.read(rules.files_of("Lastname_INST", 1)[1]))
        assert package.read("Lastname_INST/task1/Lastname_INST_task1.technical_report.pdf") == b"%PDF-1.7"
    overall = meta["results"]["development_dataset"]["overall"]
    assert overall["accuracy"] == round(100 * scenes.training.test.macro_accuracy, 2)
    assert [data["name"] for data in meta["system"]["external_datasets"]] == ["AudioSet"]
    assert meta["system"]["description"] == {
        "input_sampling_rate": "16kHz",
        "acoustic_features": "raw waveform, log-mel energies",
        "embeddings": None,
        "data_augmentation": "random gain, added noise, mixup, SpecAugment",
        "machine_learning_method": "aclnet, aclresnet50, vgg12, ensemble",
        "ensemble_method_subsystem_count": 3,
        "decision_making": "average",
        "external_data_usage": "pre-trained model",
    }
