import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("executor", ["threads", "cluster"])
@pytest.mark.parametrize("job", ["raster", "table", "embeddings"])
def test_each_job_finds_the_known_classes(job, executor, tmp_path, request):
    if executor == "cluster":
        request.getfixturevalue("cluster")
    assert runpy.run_path(str(EXAMPLES / f"{job}.py"))["main"](tmp_path) >= 0.99
