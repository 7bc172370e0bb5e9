"""Stacks of covariances: clusters × features × features, or clusters × features for diagonal ones."""

import contextlib

import numpy as np
from numpy.typing import NDArray

from peakmeans.features.space import Space
from peakmeans.kernels.blas import one_thread

#: With features scaled to equal spread, no covariance is flatter than this. Rounding would decide its least variance.
MAX_CONDITION = 1e12
#: float32 suits a cluster while the other features leave this share of each one's variance unexplained.
FLOAT32_UNEXPLAINED = 1e-3


def diagonals(covariances: NDArray) -> NDArray:
    """A writable view of the variances."""
    return covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)


@one_thread()
def bounded(covariances: NDArray, scales: NDArray, condition: float) -> NDArray:
    """With small eigenvalues raised until the condition number is at most this, in units of `scales`."""
    units = scales[..., :, None] * scales[..., None, :]
    scaled = covariances / units
    # The trace is at least the greatest eigenvalue. So this passes only if there is nothing to do, and is quick.
    with contextlib.suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(scaled - np.einsum("kii->k", scaled)[:, None, None] / condition * np.eye(scales.shape[-1]))
        return covariances
    values, vectors = np.linalg.eigh(scaled)
    lacking = np.maximum(values[:, -1:] / condition - values, 0)
    added = (vectors * lacking[:, None]) @ vectors.swapaxes(1, 2)
    return covariances + (added + added.swapaxes(1, 2)) / 2 * units


def definite(covariances: NDArray) -> NDArray:
    """Safe to invert, given positive variances."""
    return covariances if covariances.ndim == 2 else bounded(covariances, diagonals(covariances) ** 0.5, MAX_CONDITION)


@one_thread()
def precision_factors(covariances: NDArray) -> NDArray:
    """Upper triangular U, such that U Uᵀ is the inverse."""
    if covariances.ndim == 2:
        return covariances**-0.5
    deviations = diagonals(covariances)[:, :, None] ** 0.5
    lower = np.linalg.cholesky(covariances / deviations / deviations.swapaxes(1, 2))
    return np.triu(np.linalg.inv(lower).swapaxes(1, 2)) / deviations


@one_thread()
def precisions(factors: NDArray) -> NDArray:
    return factors**2 if factors.ndim == 2 else factors @ factors.swapaxes(1, 2)


def too_flat_for_float32(covariances: NDArray, factors: NDArray) -> bool:
    if covariances.ndim == 2:
        return False
    return bool((diagonals(covariances) * np.einsum("kij,kij->ki", factors, factors)).max() * FLOAT32_UNEXPLAINED > 1)


@one_thread()
def log_determinants(covariances: NDArray) -> NDArray:
    return np.log(covariances).sum(axis=1) if covariances.ndim == 2 else np.linalg.slogdet(covariances)[1]


@one_thread()
def mapped(covariances: NDArray, space: Space, back: bool = False) -> NDArray:
    """The covariances of the same clusters in the metric's space, or `back` from it."""
    if (factor := space.factor) is None:
        return covariances
    if factor.ndim == 1:
        factor = 1 / factor if back else factor
        return covariances * (factor**2 if covariances.ndim == 2 else np.outer(factor, factor))
    factor = np.linalg.inv(factor) if back else factor
    found = factor.T @ covariances @ factor
    return definite((found + found.swapaxes(1, 2)) / 2)
