import os
import shutil
import subprocess
import sys
from pathlib import Path

from peakmeans import sparse_rows
from peakmeans.kernels import compiling

CALLEE = "from peakmeans.kernels.compiling import inlined\n@inlined\ndef number(): return {}\n"
CALLER = """
from peakmeans.kernels.compiling import kernel
from peakmeans.kernels.inner.callee import number
@kernel
def answer(): return number()
"""
ASK = "from peakmeans.kernels.caller import answer; print(answer(), len(answer.stats.cache_hits))"


def test_a_kernel_is_loaded_from_disk_until_a_function_that_it_calls_changes(tmp_path):
    kernels = tmp_path / "peakmeans" / "kernels"
    (kernels / "inner").mkdir(parents=True)
    for package in (kernels.parent, kernels, kernels / "inner"):
        (package / "__init__.py").touch()
    shutil.copy(Path(compiling.__file__), kernels)
    shutil.copy(Path(sparse_rows.__file__), kernels.parent)
    (kernels / "caller.py").write_text(CALLER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def answer_and_hits(number):
        (kernels / "inner" / "callee.py").write_text(CALLEE.format(number))
        return subprocess.check_output([sys.executable, "-B", "-c", ASK], env=environment, cwd=tmp_path).split()

    assert answer_and_hits(1) == [b"1", b"0"]
    assert answer_and_hits(1) == [b"1", b"1"]
    assert answer_and_hits(2) == [b"2", b"0"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
