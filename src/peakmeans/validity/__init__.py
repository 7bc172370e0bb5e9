"""Validity indices: how well a set of centres fits the rows."""

from peakmeans.validity.indices import INDICES
from peakmeans.validity.silhouette import Estimate

__all__ = ["INDICES", "Estimate"]
