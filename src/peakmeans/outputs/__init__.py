"""Labels and models, written to storage."""

from peakmeans.outputs.labels import Written, write_labels

__all__ = ["Written", "write_labels"]
