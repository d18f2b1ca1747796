"""The paper's three networks as a competent user would run them: eager float32 PyTorch, or plain ONNX Runtime.

rival_paper.py eager|onnx MODEL PATH     predicts a file or a folder
rival_paper.py train TABLE EPOCHS FOLDER trains without fold 1, validates each epoch, and tests on fold 1
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
from rival_audio import RATE, batches, load

NAMES = ("aclnet", "aclresnet50", "vgg12")


def standard(batch):
    return (batch - batch.mean(1, keepdim=True)) / (batch.std(1, keepdim=True) + 1e-7)


def eager_members(folder, classes):
    import torch
    from safetensors.torch import load_file

    from hearabouts.networks.registry import build_network

    torch.set_grad_enabled(False)
    for name in NAMES:
        net = build_network(name, classes, RATE).eval()
        net.load_state_dict(load_file(folder / f"{name}.safetensors"), assign=True)
        yield lambda batch, net=net: net(standard(torch.from_numpy(batch)))[1].numpy()


def onnx_members(folder, classes):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # three sessions share the cores
    for name in NAMES:
        session = onnxruntime.InferenceSession(folder / f"{name}.onnx", options)
        yield lambda batch, session=session: session.run(["logits"], {"waveform": batch})[0]


def softmax(logits):
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def scores(members, sounds):
    totals = {}
    for owners, batch in batches(sounds, RATE, 16):
        for owner, row in zip(owners, sum(softmax(member(batch)) for member in members), strict=True):
            totals[owner] = totals.get(owner, 0) + row
    return totals


def predict(kind, folder, path):
    labels = json.loads((folder / "model.json").read_text())["labels"]
    members = list({"eager": eager_members, "onnx": onnx_members}[kind](folder, len(labels)))
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    for file, total in scores(members, ((file, load(file)) for file in files)).items():
        print(file, labels[total.argmax()])


class Trainer:
    """One network with the paper's augmentation and Adam."""

    def __init__(self, name, classes):
        import torch

        from hearabouts.networks.registry import build_network

        self.torch, self.spectral = torch, name == "vgg12"
        self.net, self.crop = build_network(name, classes, RATE, 0.2), RATE * (5 if self.spectral else 1)
        self.optimiser = torch.optim.Adam(self.net.parameters(), 1e-3 if self.spectral else 1e-4, weight_decay=1e-6)
        if self.spectral:
            self.net.front.register_forward_hook(
                lambda front, _, picture: self.masked(picture) if front.training else picture
            )

    def masked(self, picture):
        for axis in (2, 2, 3, 3):
            width = np.random.randint(picture.shape[axis] // 4)
            picture = picture.index_fill(
                axis, np.random.randint(picture.shape[axis] - width) + self.torch.arange(width), 0
            )
        return picture

    def step(self, waveform, targets):
        torch, waveform = self.torch, standard(waveform)
        if not self.spectral:
            share = float(np.random.beta(0.1, 0.1))
            waveform, targets = (share * x + (1 - share) * x.roll(1, 0) for x in (waveform, targets))
            gain, noise = torch.rand(2, len(waveform), 1, device=waveform.device)
            waveform = waveform * 10 ** (0.6 * gain - 0.3) + torch.randn_like(waveform) * 10 ** (-1 - 2 * noise)
        self.optimiser.zero_grad()
        torch.nn.functional.cross_entropy(self.net.train()(waveform)[1], targets).backward()
        self.optimiser.step()

    def logits(self, batch):
        with self.torch.no_grad():
            return self.net.eval()(standard(self.torch.from_numpy(batch)))[1].numpy()


def train(table, epochs, folder):
    import torch

    rows = list(csv.DictReader(table.read_text().splitlines()))
    labels = sorted({row["label"] for row in rows})
    audio, truth = [load(row["file"]) for row in rows], np.array([labels.index(row["label"]) for row in rows])
    test = [index for index, row in enumerate(rows) if row["fold"] == "1"]
    rest = np.random.permutation([index for index in range(len(rows)) if index not in test])
    validation, training = np.split(rest, [len(rest) // 10])
    size = min(64, len(training) // 16)

    def accuracy(members, indices):
        return np.mean(
            [total.argmax() == truth[i] for i, total in scores(members, ((i, audio[i]) for i in indices)).items()]
        )

    trainers = [Trainer(name, len(labels)) for name in NAMES]
    folder.mkdir(exist_ok=True)
    for name, trainer in zip(NAMES, trainers, strict=True):
        best = -1
        for _ in range(epochs):
            for batch in np.random.permutation(training)[: len(training) // size * size].reshape(-1, size):
                crops = [np.resize(np.roll(audio[i], np.random.randint(len(audio[i]))), trainer.crop) for i in batch]
                trainer.step(torch.from_numpy(np.stack(crops)), torch.eye(len(labels))[truth[batch]])
            if (found := accuracy([trainer.logits], validation)) > best:
                best = found
                torch.save(trainer.net.state_dict(), folder / name)
        trainer.net.load_state_dict(torch.load(folder / name))
    print(accuracy([trainer.logits for trainer in trainers], test))


if __name__ == "__main__":
    if sys.argv[1] == "train":
        train(Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
    else:
        predict(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
