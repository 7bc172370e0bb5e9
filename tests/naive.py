"""Slow, obvious versions of the algorithms: the judges of the fast ones."""

import numpy as np


def squared_distances(X, centers):
    return ((np.asarray(X, float)[:, None] - np.asarray(centers, float)) ** 2).sum(axis=2)


def sse(X, centers, weights=None):
    least = np.min([((X - np.asarray(center, float)) ** 2).sum(axis=1) for center in centers], axis=0)
    return least.sum() if weights is None else least @ weights


def lloyd_step(X, centers, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    labels = squared_distances(X, centers).argmin(axis=1)
    return np.array([np.average(X[labels == j], 0, weights[labels == j]) for j in range(len(centers))])


def memberships(X, centers, m):
    squares = squared_distances(X, centers)
    least = squares.min(axis=1, keepdims=True)
    shares = np.where(squares > least, least / np.maximum(squares, 1e-300), 1.0) ** (1 / (m - 1))
    return shares / shares.sum(axis=1, keepdims=True)


def bezdek_step(X, centers, m, weights=None):
    """The next centres, and the objective at these."""
    pulls = memberships(X, centers, m) ** m * (1 if weights is None else weights[:, None])
    return pulls.T @ X / pulls.sum(axis=0)[:, None], (pulls * squared_distances(X, centers)).sum()


def centroid_index(found, truth):
    """How many centres of one set no centre of the other has as its nearest."""
    squares = squared_distances(found, truth)
    return max(len(truth) - len(set(squares.argmin(axis=1))), len(found) - len(set(squares.argmin(axis=0))))


def blobs(n, d, k, deviation, seed=0):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(k, d)) * deviation
    classes = rng.integers(k, size=n)
    return centers[classes] + rng.normal(size=(n, d)), centers, classes
