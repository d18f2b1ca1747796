"""A linear classifier on embeddings by ridge regression: no iterations, and out-of-fold scores almost for free."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

Chunks = Callable[[], Iterable[np.ndarray]]  # each call streams the same (rows, size) blocks again
_SCALE = 12.0  # brings outputs near 0 and 1 to the range of logits; calibration refines it
_CHUNK_ROWS = 2048


@dataclass
class Head:
    centre: np.ndarray  # (size,)
    weight: np.ndarray  # (classes, size)
    bias: np.ndarray  # (classes,)

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        return np.einsum("nd,cd->nc", embeddings - self.centre, self.weight) + self.bias


def spread(deviation: Tensor) -> Tensor:
    """What to divide features by: dead ones are not blown up, and a row gets a length of about 1."""
    alive = deviation[deviation > 0]
    scale = deviation + (0.1 * alive.median() if len(alive) else 1.0)
    return scale * (deviation / scale).norm().clamp(min=1e-6)


class Ridge:
    """Weighted least squares on standardised rows.

    Fewer rows than features are solved through their Gram matrix. More are streamed, so memory does not grow with them.
    """

    def __init__(self, chunks: Chunks, truth: np.ndarray, weights: np.ndarray) -> None:
        self._chunks, self._truth = chunks, torch.from_numpy(truth)
        self._roots = torch.from_numpy(weights / weights.mean()).float().sqrt()[:, None]
        sums = squares = torch.zeros((), dtype=torch.float64)
        for rows in self._blocks():
            sums, squares = sums + rows.sum(0, dtype=torch.float64), squares + rows.double().square().sum(0)
        mean = sums / len(truth)
        self._centre, self._scale = mean.float(), spread((squares / len(truth) - mean**2).clamp(min=0).sqrt().float())
        self._rows: Tensor | None = None
        if len(truth) <= len(mean):
            self._rows = torch.cat([rows for _, rows in self._standard()])
            self._gram = self._rows @ self._rows.T
        else:
            self._gram, self._moment = self._moments(torch.ones(len(truth), dtype=torch.bool))

    def head(self, penalty: float) -> Head:
        if self._rows is None:
            solution = torch.cholesky_solve(self._moment, _factor(self._gram, penalty))
        else:
            solution = self._rows.T @ torch.cholesky_solve(self._targets(slice(None)), _factor(self._gram, penalty))
        weight = _SCALE * solution[:-1].T / self._scale
        return Head(self._centre.numpy(), weight.contiguous().numpy(), (_SCALE * (solution[-1] - 0.5)).numpy())

    def held_out(self, folds: np.ndarray, penalties: list[float]) -> np.ndarray:
        """(penalties, rows, classes): each row's logits from a fit that left out its fold."""
        masks = [torch.from_numpy(folds == fold) for fold in np.unique(folds)]
        outputs = torch.zeros(len(penalties), *self._truth.shape)
        if self._rows is None:
            for mask in masks:
                gram, moment = self._moments(mask)
                gram, moment = gram.neg_().add_(self._gram), self._moment - moment
                solutions = torch.stack([torch.cholesky_solve(moment, _factor(gram, each)) for each in penalties])
                for place, rows in self._standard():
                    outputs[:, place][:, mask[place]] = rows[mask[place]] @ solutions
        else:
            targets = self._targets(slice(None))
            for output, penalty in zip(outputs, penalties, strict=True):
                inverse = torch.cholesky_inverse(_factor(self._gram, penalty))
                duals = inverse @ targets
                for mask in masks:  # a fold's residuals follow from its block of the inverse
                    output[mask] = targets[mask] - torch.linalg.solve(inverse[mask][:, mask], duals[mask])
        return (_SCALE * (outputs / self._roots - 0.5)).numpy()

    def _targets(self, place: slice) -> Tensor:
        return self._truth[place] * self._roots[place]

    def _blocks(self) -> Iterator[Tensor]:
        held: list[np.ndarray] = []
        count = 0
        for chunk in self._chunks():
            held.append(chunk)
            if (count := count + len(chunk)) >= _CHUNK_ROWS:
                yield torch.from_numpy(np.concatenate(held)).float()
                held, count = [], 0
        if held:
            yield torch.from_numpy(np.concatenate(held)).float()

    def _standard(self) -> Iterator[tuple[slice, Tensor]]:
        """Standardised, weighted rows with a last column of ones for the bias."""
        at = 0
        for rows in self._blocks():
            place = slice(at, at := at + len(rows))
            standard = torch.nn.functional.pad((rows - self._centre) / self._scale, (0, 1), value=1.0)
            yield place, standard.mul_(self._roots[place])

    def _moments(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        size = len(self._centre) + 1
        gram, moment = torch.zeros(size, size), torch.zeros(size, self._truth.shape[1])
        for place, rows in self._standard():
            chosen = rows[mask[place]]
            gram.addmm_(chosen.T, chosen)
            moment.addmm_(chosen.T, self._targets(place)[mask[place]])
        return gram, moment


def _factor(gram: Tensor, penalty: float) -> Tensor:
    diagonal = gram.diagonal().clone()
    gram.diagonal().add_(max(penalty, 2e-6 * float(diagonal.sum())))  # less would drown in float32's rounding
    factor = torch.linalg.cholesky(gram)
    gram.diagonal().copy_(diagonal)
    return factor
