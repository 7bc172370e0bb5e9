import pytest

from peakmeans.sources import base, layout


@pytest.fixture
def small_partitions(monkeypatch):
    """Cut tiny data as big data is cut: many partitions, some in several pieces."""
    monkeypatch.setattr(base, "SMALLEST_PARTITION_BYTES", 1)
    monkeypatch.setattr(layout, "LARGEST_PARTITION_BYTES", 128)
    monkeypatch.setattr(layout, "GIANT_CHUNK_BYTES", 256)
