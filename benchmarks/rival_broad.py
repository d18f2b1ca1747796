"""The `broad` ensemble as a competent user would write it with transformers and scikit-learn.

It runs only the layers that are used, and does not pad Whisper's input to 30 s.

rival_broad.py train TABLE FOLDER    fits without fold 1, with one augmented copy of each clip, and tests on fold 1
rival_broad.py predict FOLDER PATH   predicts a file or a folder
rival_broad.py embed FILE.npy PATH
"""

import csv
import sys
from pathlib import Path

import joblib
import numpy as np
import torch
from rival_audio import RATE, batches, load
from scipy.signal import fftconvolve
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import ResNetModel, WhisperFeatureExtractor, WhisperModel
from transformers.audio_utils import mel_filter_bank

torch.set_grad_enabled(False)
WINDOW = 5 * RATE


class Embedder:
    def __init__(self):
        self.features = WhisperFeatureExtractor()
        whisper = WhisperModel.from_pretrained(
            "openai/whisper-small", encoder_layers=6, decoder_layers=0, dtype=torch.float32
        )
        self.whisper = whisper.encoder.eval()
        self.whisper.config.max_source_positions = 250
        self.whisper.embed_positions = torch.nn.Embedding.from_pretrained(self.whisper.embed_positions.weight[:250])
        self.resnet = ResNetModel.from_pretrained("microsoft/resnet-50").eval()
        del self.resnet.encoder.stages[3]
        self.filters = {
            size: torch.from_numpy(mel_filter_bank(size + 1, size // 4, 30, 8000, RATE).T).float()
            for size in (512, 1024)
        }

    def picture(self, batch, size):
        power = (
            torch.stft(batch, 2 * size, size * 5 // 16, size, torch.hann_window(size), return_complex=True).abs() ** 2
        )
        level = (self.filters[size] @ power[..., :-1] + 1e-10).log()
        level = (level - level.mean((1, 2), keepdim=True)) / level.std((1, 2), keepdim=True)
        maps = self.resnet(level[:, None].expand(-1, 3, -1, -1), output_hidden_states=True).hidden_states[2:]
        parts = [
            (m.mean(3).unflatten(2, (4, -1)).mean(3).flatten(1), m.mean(2).std(2), m.amax(3).mean(2)) for m in maps
        ]
        return torch.cat([part for stage in parts for part in stage], 1)

    def __call__(self, sounds):
        found = {}
        for owners, batch in batches(sounds, WINDOW, 4):
            batch = 0.1 * batch / batch.std(1, keepdims=True)
            features = self.features(batch, sampling_rate=RATE, max_length=WINDOW, return_tensors="pt").input_features
            states = self.whisper(features, output_hidden_states=True).hidden_states[1:]
            speech = torch.cat([part for state in states for part in (state.mean(1), state.std(1))], 1)
            rows = torch.cat([speech, *(self.picture(torch.from_numpy(batch), size) for size in self.filters)], 1)
            for owner, row in zip(owners, rows.numpy(), strict=True):
                found.setdefault(owner, []).append(row)
        return np.stack([np.mean(rows, 0) for rows in found.values()])


def train(table, folder):
    rows, embed = list(csv.DictReader(table.read_text().splitlines())), Embedder()
    training, test = ([row for row in rows if (row["fold"] == "1") == wanted] for wanted in (False, True))
    audio = [load(row["file"]) for row in training]
    audio += [fftconvolve(x, np.random.randn(256) * np.exp(-np.arange(256) / 20))[: len(x)].astype("f") for x in audio]
    head = make_pipeline(StandardScaler(), RidgeClassifierCV([1e3, 5e3, 2e4]))
    head.fit(embed(enumerate(audio)), [row["label"] for row in training] * 2)
    folder.mkdir(exist_ok=True)
    joblib.dump(head, folder / "head")
    print(head.score(embed(enumerate(load(row["file"]) for row in test)), [row["label"] for row in test]))


if __name__ == "__main__":
    action, first, second = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if action == "train":
        train(first, second)
        sys.exit()
    files = sorted(second.iterdir()) if second.is_dir() else [second]
    embeddings = Embedder()((file, load(file)) for file in files)
    if action == "embed":
        np.save(first, embeddings)
    else:
        print(
            *(
                f"{file} {label}"
                for file, label in zip(files, joblib.load(first / "head").predict(embeddings), strict=True)
            ),
            sep="\n",
        )
