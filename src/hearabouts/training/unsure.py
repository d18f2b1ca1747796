"""Describing a member's training clips, so that `predict` can tell what is unlike them."""

import numpy as np
import torch

from hearabouts.evaluation.metrics import balanced_weights
from hearabouts.inference.familiarity import Reference
from hearabouts.training.ridge import spread

_DIRECTIONS = 128


def sample_clips(truth: np.ndarray, most: int) -> np.ndarray:
    """The indices of up to `most` clips, with rare classes as well represented as they can be."""
    if len(truth) <= most:
        return np.arange(len(truth))
    return np.sort(np.random.default_rng(0).choice(len(truth), most, replace=False, p=balanced_weights(truth)))


def fit_reference(embeddings: np.ndarray) -> Reference:
    rows = torch.from_numpy(embeddings)
    centre, scale = rows.mean(0), spread(rows.std(0, correction=0))
    standard = (rows - centre) / scale
    values, vectors = torch.linalg.eigh((standard @ standard.T).double())
    values, vectors = values[-_DIRECTIONS:].float(), vectors[:, -_DIRECTIONS:].float()
    real = values > 1e-3
    directions = (vectors[:, real] / values[real].sqrt()).T @ standard
    parts = (centre, scale, directions, standard @ directions.T, standard.norm(dim=1))
    return Reference(*(part.contiguous().numpy() for part in parts))
