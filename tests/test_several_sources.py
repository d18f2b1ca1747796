import pytest
from label_files import notes, recordings, save
from miniatures import audioset, lay_out

from hearabouts.data.formats.layouts import read_dataset
from hearabouts.errors import HearaboutsError


def test_sources_share_their_labels_and_groups_and_no_clip_comes_twice(tmp_path):
    recordings(tmp_path, "old/toad/pond/1.wav", "old/frog/ditch/2.wav", "new/3.wav")
    table = save(tmp_path / "new/t.csv", "file,Art,site\n3.wav,Toad,Pond\n../old/toad/pond/1.wav,toad,pond\n")
    dataset = read_dataset([tmp_path / "old", table], {"label": "Art"})
    assert [(clip.path.stem, *clip.labels, clip.group) for clip in dataset.clips] == [
        ("2", "frog", "ditch"),
        ("1", "toad", "pond"),
        ("3", "toad", "pond"),
    ]
    assert dataset.sources == (tmp_path / "old", table) and dataset.label_files == [table]
    assert "1 group of the same name (pond)" in dataset.notes[0] and "listed twice" in dataset.notes[1]


@pytest.mark.parametrize(("column", "values"), [("split", ("train", "test")), ("fold", ("1", "2"))])
def test_a_source_keeps_its_own_split_and_a_note_says_where_test_clips_come_from(tmp_path, column, values):
    recordings(tmp_path, "1.wav", "2.wav", "more/toad/3.wav")
    table = save(tmp_path / "t.csv", f"file,label,{column}\n1.wav,toad,{values[0]}\n2.wav,toad,{values[1]}\n")
    data = [table, tmp_path / "more"]
    assert [clip.part or clip.fold for clip in read_dataset(data).clips] == [*values, ""]
    assert f"None come from {tmp_path / 'more'}" in notes(data)


def test_sources_named_train_and_test_are_a_split(tmp_path):
    recordings(tmp_path, "train/toad/1.wav", "test/toad/2.wav", "more/toad/3.wav")
    assert [clip.part for clip in read_dataset([tmp_path / "train", tmp_path / "test"]).clips] == ["train", "test"]
    assert [clip.part for clip in read_dataset([tmp_path / "more", tmp_path / "test"]).clips] == ["", ""]


def test_a_vocabulary_gains_the_labels_of_other_sources(tmp_path):
    recordings(tmp_path, "own/toad/1.wav", "own/HUM/2.wav")
    dataset = read_dataset([lay_out(tmp_path / "audioset", audioset()), tmp_path / "own"])
    assert dataset.multi_label and dataset.vocabulary == ["chirp", "hiss", "hum", "toad"]


def test_a_source_without_labels_is_an_error_that_names_it(tmp_path):
    recordings(tmp_path, "own/toad/1.wav", "card/2.wav")
    with pytest.raises(HearaboutsError, match="card have no labels"):
        read_dataset([tmp_path / "own", tmp_path / "card"])
