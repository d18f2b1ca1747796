"""The two kinds of fitted member: a trained network, and a linear head on a frozen generator."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx
import torch
from torch import Tensor

from hearabouts.data.cache import Sound
from hearabouts.evaluation.calibration import FEWEST_CLIPS, calibrated_loss
from hearabouts.evaluation.metrics import balanced_weights
from hearabouts.inference.scores import Pool
from hearabouts.model.graphs import add_head
from hearabouts.training.checkpoints import Checkpoint, Store
from hearabouts.training.embeddings import Embeddings
from hearabouts.training.hearing import Hearing, Windows
from hearabouts.training.objective import softened
from hearabouts.training.ridge import Ridge
from hearabouts.training.task import Task
from hearabouts.training.to_onnx import Whole, to_onnx


class Trained:
    """A network at one of its checkpoints."""

    def __init__(self, task: Task, name: str, store: Store, checkpoint: Checkpoint) -> None:
        self.task, self.checkpoint = task, checkpoint
        self.member = replace(task.describe(name), epoch=checkpoint.epoch)
        net, _ = task.network(name)
        net.load_state_dict(store.weights(checkpoint))
        self.whole: Whole = Whole(net, task.recipe.members[name].normalise).eval()
        self.member.parameters = sum(parameter.numel() for parameter in net.parameters())

    def hear(self, sounds: Sequence[Sound]) -> Hearing:
        windows = Windows(sounds, self.member.window, self.task.hardware)
        return windows.hear(self.whole.to(self.task.hardware.device), self.task.recipe.rule, self.task.multi_label)

    def graph(self) -> onnx.ModelProto:
        return to_onnx(self.whole, self.member.window[1])

    def logits(self, waveform: Tensor) -> Tensor:
        return self.whole.cpu()(waveform)[1]

    def from_torch(self, outputs: list[np.ndarray]) -> np.ndarray:
        """The member's logits, from the outputs of `whole`."""
        return outputs[1]

    def tensors(self) -> dict[str, Tensor]:
        return self.whole.net.state_dict()


class Frozen:
    """A ridge head on every window of the training clips and of their augmented views.

    Without a `penalty`, it is chosen on out-of-fold scores, of which those of the `measured` clips are kept.
    """

    def __init__(
        self,
        task: Task,
        embeddings: Embeddings,
        sounds: Sequence[Sound],
        folds: np.ndarray,
        measured: np.ndarray,
        penalty: float | None = None,
    ) -> None:
        self.task, self.embeddings, self.generator = task, embeddings, embeddings.generator
        self.member = replace(self.generator.member)
        labelled, sounds = len(sounds), [*sounds, *task.unlabelled]
        pairs = [(index, view) for view in range(1 + self.generator.spec.views) for index in range(len(sounds))]

        def chunks() -> Iterator[np.ndarray]:
            return (embeddings.read(sounds[index], view)[1] for index, view in pairs)

        votes = [embeddings.read(sounds[index], view)[0] for index, view in pairs]
        owners = np.repeat([index for index, _ in pairs], list(map(len, votes)))
        truth, weights = task.truth(sounds), np.concatenate(votes)
        targets = classes = truth[owners]
        if task.teacher:
            scores = embeddings.teachers_scores(task.teacher, [(sounds[index], view) for index, view in pairs])
            soft = softened(torch.from_numpy(scores), self.generator.spec, task.multi_label).numpy()
            share = np.where(owners < labelled, self.generator.spec.teacher_share, 1).astype(np.float32)[:, None]
            targets = (1 - share) * targets + share * soft
            classes = np.where((owners < labelled)[:, None], classes, task.teacher.labels_from(scores))
        if task.recipe.balance and not task.multi_label:
            weights = weights * balanced_weights(classes)
        ridge = Ridge(chunks, targets, weights)
        penalties = self.generator.spec.penalties
        self.penalty = penalty or sorted(penalties)[len(penalties) // 2]
        self.held_out = np.zeros((0, len(task.labels)))
        if penalty is None and len(measured) >= FEWEST_CLIPS:
            starts = np.cumsum([0, *map(len, votes)])
            options = [
                np.stack([self._pool(votes[i], rows[starts[i] : starts[i + 1]]).logits for i in measured])
                for rows in ridge.held_out(
                    np.pad(folds, (0, len(task.unlabelled)), constant_values=-1)[owners], penalties
                )
            ]
            best = int(np.argmin([calibrated_loss(logits, truth[measured], task.multi_label) for logits in options]))
            self.penalty, self.held_out = penalties[best], options[best]
        self.head = ridge.head(self.penalty)

    def copy(self) -> "Frozen":
        """The same head, with a calibration of its own."""
        twin = copy.copy(self)
        twin.member = replace(self.member)
        return twin

    @property
    def whole(self) -> Whole | None:
        return self.generator.whole

    def hear(self, sounds: Sequence[Sound]) -> Hearing:
        clips = (self.embeddings.read(sound, 0) for sound in sounds)
        return Hearing.of(self._pool(votes, self.head(rows), rows) for votes, rows in clips)

    def graph(self) -> onnx.ModelProto:
        model = onnx.load(self.generator.path)
        add_head(model, self.head.centre, self.head.weight, self.head.bias)
        self.member.parameters = sum(int(np.prod(tensor.dims)) for tensor in model.graph.initializer)
        return model

    def logits(self, waveform: Tensor) -> Tensor:
        return torch.from_numpy(self.head(self.generator.embed(waveform).double().numpy())).float()

    def from_torch(self, outputs: list[np.ndarray]) -> np.ndarray:
        return self.head(outputs[0])

    def tensors(self) -> dict[str, Tensor]:
        """The head alone: the generator is its start weights, unchanged."""
        return {f"head.{name}": torch.from_numpy(values) for name, values in vars(self.head).items()}

    def _pool(self, votes: np.ndarray, logits: np.ndarray, embeddings: np.ndarray | None = None) -> Pool:
        pool = Pool(self.task.recipe.rule, self.task.multi_label)
        pool.add(votes, logits[:, :0] if embeddings is None else embeddings, logits)
        return pool


Fitted = Trained | Frozen
