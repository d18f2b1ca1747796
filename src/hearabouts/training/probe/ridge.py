"""A linear classifier on embeddings by ridge regression: no iterations, and out-of-fold scores almost for free."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hearabouts.inference.scores import Head
from hearabouts.training.pca import feature_scale

_LOGIT_SCALE = 12.0  # brings outputs near 0 and 1 to the range of logits; calibration refines it
_BLOCK_ROWS = 2048


class Rows(NamedTuple):
    """Some rows of the regression."""

    embeddings: np.ndarray  # (rows, size)
    targets: np.ndarray  # (rows, classes)
    weights: np.ndarray  # (rows,)
    folds: np.ndarray  # (rows,); a row of the fold -1 is never left out
    scored: np.ndarray  # (rows,), true where out-of-fold logits are wanted


class _Block(NamedTuple):
    """Rows as least squares takes them: standardised, with a column for the bias, and times the roots of weights."""

    features: Tensor
    targets: Tensor
    roots: Tensor
    folds: Tensor
    scored: Tensor


class Ridge:
    """Weighted least squares on standardised rows. Each call of `read` must stream the same rows again.

    Fewer rows than features are solved through their Gram matrix (the dual form). More are streamed into the
    features' covariance, so that memory grows with neither the hours of audio nor, beyond one matrix, the classes.
    """

    def __init__(self, read: Callable[[], Iterable[Rows]]) -> None:
        self._read = read
        count, weight_sum = 0, 0.0
        sums = squares = torch.zeros((), dtype=torch.float64)
        for rows in _in_blocks(read()):
            embeddings = torch.from_numpy(rows.embeddings).double()
            sums, squares = sums + embeddings.sum(0), squares + embeddings.square_().sum(0)
            count, weight_sum = count + len(embeddings), weight_sum + float(rows.weights.sum())
        mean = sums / count
        self.centre = mean.float()
        self.scale = feature_scale((squares / count - mean**2).clamp(min=0).sqrt().float())
        self._mean_weight = weight_sum / count
        self._all_rows: _Block | None = None
        if count <= len(mean):
            self._all_rows = _Block(*map(torch.cat, zip(*self._blocks(), strict=True)))
            self._gram = _times_transpose(self._all_rows.features)
        else:
            self._gram, self._moment = self._moments()

    def head(self, penalty: float) -> Head:
        factor = _cholesky(self._gram, penalty)
        if self._all_rows is None:
            solution = torch.cholesky_solve(self._moment, factor)
        else:
            solution = self._all_rows.features.T @ torch.cholesky_solve(self._all_rows.targets, factor)
        weight = _LOGIT_SCALE * solution[:-1].T / self.scale
        return Head(self.centre.numpy(), weight.contiguous().numpy(), _to_logits(solution[-1]).numpy())

    def out_of_fold(self, folds: Sequence[int], penalties: Sequence[float]) -> np.ndarray:
        """(penalties, scored rows, classes): each scored row's logits from a fit that left out its fold."""
        if self._all_rows is None:
            return _to_logits(self._out_of_fold_streamed(folds, penalties)).numpy()
        return _to_logits(self._out_of_fold_dual(self._all_rows, folds, penalties)).numpy()

    def _out_of_fold_dual(self, rows: _Block, folds: Sequence[int], penalties: Sequence[float]) -> Tensor:
        outputs = torch.zeros(len(penalties), *rows.targets.shape)
        for output, penalty in zip(outputs, penalties, strict=True):
            inverse = torch.cholesky_inverse(_cholesky(self._gram, penalty))
            duals = inverse @ rows.targets
            for fold in folds:  # a fold's residuals follow from its block of the inverse
                own = rows.folds == fold
                output[own] = rows.targets[own] - torch.linalg.solve(inverse[own][:, own], duals[own])
        return (outputs / rows.roots)[:, rows.scored]

    def _out_of_fold_streamed(self, folds: Sequence[int], penalties: Sequence[float]) -> Tensor:
        solutions = {}
        for fold in folds:
            gram, moment = self._moments(fold)
            gram, moment = gram.neg_().add_(self._gram), self._moment - moment
            solutions[fold] = torch.stack([torch.cholesky_solve(moment, _cholesky(gram, each)) for each in penalties])
        outputs = []
        for block in self._blocks():
            features, own_folds = (block.features / block.roots)[block.scored], block.folds[block.scored]
            output = torch.zeros(len(penalties), len(features), self._moment.shape[1])
            for fold, solution in solutions.items():
                output[:, own_folds == fold] = features[own_folds == fold] @ solution
            outputs.append(output)
        return torch.cat(outputs, 1)

    def _moments(self, fold: int | None = None) -> tuple[Tensor, Tensor]:
        """XᵀX and XᵀY over the rows of one fold, or over all rows."""
        gram, moment = torch.zeros(len(self.centre) + 1, len(self.centre) + 1), torch.zeros(())
        for block in self._blocks():
            own = slice(None) if fold is None else block.folds == fold
            features = block.features[own]
            gram += _times_transpose(features.T)
            moment = moment + features.T @ block.targets[own]
        return gram, moment

    def _blocks(self) -> Iterator[_Block]:
        for rows in _in_blocks(self._read()):
            embeddings, targets, weights, folds, scored = map(torch.from_numpy, rows)
            roots = (weights / self._mean_weight).float().sqrt()[:, None]
            features = torch.nn.functional.pad((embeddings.float() - self.centre) / self.scale, (0, 1), value=1.0)
            yield _Block(features.mul_(roots), targets.float() * roots, roots, folds, scored)


def _in_blocks(parts: Iterable[Rows]) -> Iterator[Rows]:
    """Join small parts, since matrix products are fast only on many rows."""
    held: list[Rows] = []
    count = 0
    for part in parts:
        held.append(part)
        count += len(part.weights)
        if count >= _BLOCK_ROWS:
            yield Rows(*map(np.concatenate, zip(*held, strict=True)))
            held, count = [], 0
    if held:
        yield Rows(*map(np.concatenate, zip(*held, strict=True)))


def _times_transpose(matrix: Tensor) -> Tensor:
    """numpy computes only one triangle of such a product, which halves the time that torch takes."""
    array = matrix.numpy()
    return torch.from_numpy(array @ array.T)


def _to_logits(outputs: Tensor) -> Tensor:
    return _LOGIT_SCALE * (outputs - 0.5)


def _cholesky(gram: Tensor, penalty: float) -> Tensor:
    """The factor of the penalised matrix. The penalty is added in place and taken off again, which spares a copy."""
    diagonal = gram.diagonal().clone()
    gram.diagonal().add_(max(penalty, 2e-6 * float(diagonal.sum())))  # less would drown in float32's rounding
    factor = torch.linalg.cholesky(gram)
    gram.diagonal().copy_(diagonal)
    return factor
