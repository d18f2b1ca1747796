"""Public data sets as they unpack. TAU, ESC-50, UrbanSound8K and AudioSet are in test_layouts and test_download."""

from label_files import found, lines, notes, recordings, save

from hearabouts.data.formats.layouts import read_dataset


def summary(data):
    dataset = read_dataset(data)
    return dataset.layout, [(clip.path.stem, clip.part, *clip.labels) for clip in dataset.clips]


def test_tut_scenes_have_their_folds_and_recordings(tmp_path):
    for year, third in ((2016, []), (2017, ["Street7"])):
        root = tmp_path / f"{year}/TUT-acoustic-scenes-{year}-development"
        rows = [["audio/a001_0_30.wav", "cafe/restaurant", *third], ["audio/b002_30_60.wav", "tram", *third]]
        recordings(root, *(row[0] for row in rows))
        save(root / "meta.txt", lines(rows))
        for fold, row in enumerate(rows, 1):
            save(root / f"evaluation_setup/fold{fold}_evaluate.txt", lines([row[:2]]))
    assert [
        [(c.labels[0], c.fold, c.group) for c in read_dataset(tmp_path / year).clips] for year in ("2016", "2017")
    ] == [
        [("cafe/restaurant", "1", "a001"), ("tram", "2", "b002")],
        [("cafe/restaurant", "1", "street7"), ("tram", "2", "street7")],
    ]


def test_desed_has_its_parts_and_counts_the_clips_that_are_gone(tmp_path):
    root, strong = tmp_path / "dataset", ["filename", "onset", "offset", "event_label"]
    recordings(root / "audio", "train/weak/w.wav", "train/weak_16k/w.wav", "validation/v.wav", "eval/public/e.wav")
    tables = {
        "train/weak": [["filename", "event_labels"], ["w.wav", "Dog,Speech"], ["gone.wav", "Cat"]],
        "train/unlabel_in_domain": [["filename"], ["u.wav"]],
        "validation/validation": [strong, ["v.wav", 0, 1, "Cat"], ["quiet.wav", "", "", ""]],
        "validation/test_dcase2018": [strong, ["v.wav", 0, 1, "Cat"]],
        "eval/public": [strong, ["e.wav", 1, 2, "Dog"]],
    }
    for name, rows in tables.items():
        save(root / f"metadata/{name}.tsv", lines(rows))
    assert summary(tmp_path) == (
        "DESED",
        [("e", "test", "Dog"), ("w", "train", "Dog", "Speech"), ("v", "validation", "Cat")],
    )
    assert "gone.wav" in notes(tmp_path) and "unlabel_in_domain.tsv" in notes(tmp_path)
    assert found(root, "metadata/train/weak.tsv") == [("audio/train/weak/w.wav", None, "Dog", "Speech")]


def test_fsd50k_has_its_three_parts(tmp_path):
    recordings(tmp_path, "FSD50K.dev_audio/64.wav", "FSD50K.dev_audio/65.wav")
    lists = tmp_path / "FSD50K.ground_truth"
    save(lists / "dev.csv", 'fname,labels,mids,split\n64,"Bell,Chime","/m/1,/m/2",train\n65,Rain,/m/3,val\n')
    save(lists / "eval.csv", "fname,labels,mids\n7,Bell,/m/1\n")
    development = [("64", "train", "Bell", "Chime"), ("65", "validation", "Rain")]
    assert summary(tmp_path) == ("FSD50K", development) and "FSD50K.eval_audio is not there" in notes(tmp_path)
    recordings(tmp_path, "FSD50K.eval_audio/7.wav")
    both = ("FSD50K", [*development, ("7", "test", "Bell")])
    assert summary(tmp_path) == summary([lists / "dev.csv", lists / "eval.csv"]) == both


def test_birdclef_gives_primary_and_secondary_labels(tmp_path):
    head = "primary_label,secondary_labels,type,common_name,time,filename\n"
    for year, folder, prefix in (("2021", "train_short_audio", ""), ("2024", "train_audio", "{}/")):
        recordings(tmp_path / year / folder, "wren/XC1.ogg", "jay/XC2.ogg")
        rows = f"wren,[],['song'],Wren,08:00,{prefix.format('wren')}XC1.ogg\n"
        rows += f"""jay,"['wren', 'owl']",[],Jay,09:30,{prefix.format("jay")}XC2.ogg\n"""
        save(tmp_path / year / "train_metadata.csv", head + rows)
        assert summary(tmp_path / year) == ("BirdCLEF", [("XC1", "", "wren"), ("XC2", "", "jay", "wren", "owl")])
    assert not read_dataset(tmp_path / "2024", ["extra_labels="]).multi_label


def test_kaleidoscope_gives_the_manual_labels_from_the_right_folder(tmp_path):
    recordings(tmp_path, "in/north/x.wav", "in/south/x.wav")
    rows = [
        ["INDIR", "FOLDER", "IN FILE*", "CHANNEL", "OFFSET", "DURATION", "TIME", "AUTO ID*", "MANUAL ID"],
        ["D:\\in", "south", "x.wav", 1, 2.5, 0.5, "21:00:00", "Noise", "toad"],
        ["D:\\in", "north", "x.wav", 1, 1, 0.5, "21:00:00", "frog", ""],
    ]
    table = save(tmp_path / "out/id.csv", lines(rows, ","))
    assert found(tmp_path, table) == found(tmp_path) == [("in/south/x.wav", (2.5, 3), "toad")]
    assert read_dataset(tmp_path).clips[0].channel == 2
