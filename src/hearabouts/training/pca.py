"""Standardising embeddings, and their principal components."""

from typing import NamedTuple

import torch
from torch import Tensor

_NEGLIGIBLE = 1e-3  # a component with a smaller sum of squares is rounding noise


class Components(NamedTuple):
    directions: Tensor  # (components, size), each of length 1, the weakest first
    sums_of_squares: Tensor  # (components,), of the rows along each direction


def feature_scale(deviation: Tensor) -> Tensor:
    """What to divide centred features by: constant ones are not blown up, and a row gets a length of about 1."""
    varying = deviation[deviation > 0]
    scale = deviation + (0.1 * varying.median() if len(varying) else 1.0)
    return scale * (deviation / scale).norm().clamp(min=1e-6)


def principal_components(centred: Tensor, most: int) -> Components:
    """Up to `most` components of (rows, size) values. It goes through the Gram matrix, as rows are the fewer."""
    values, vectors = torch.linalg.eigh((centred @ centred.T).double())
    values, vectors = values[-most:].float(), vectors[:, -most:].float()
    kept = values > _NEGLIGIBLE
    return Components((vectors[:, kept] / values[kept].sqrt()).T @ centred, values[kept])
