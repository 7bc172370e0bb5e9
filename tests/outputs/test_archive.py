import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from peakmeans.errors import InputError, OutputExistsError, PathNotFoundError
from peakmeans.outputs.archive import read_archive, write_archive

TREE = {
    "values": [None, True, 2**70, 0.1, float("inf"), -float("inf"), float("nan"), "é\n"],
    "arrays": [np.arange(6, dtype="f4").reshape(2, 3).T, np.zeros((0, 2), "i8"), np.array(["a", "bc"])],
    "awkward keys": [{"$array": "0.npy"}, {3: {"$float": 1}}],
}


@pytest.fixture
def file(tmp_path):
    write_archive(tmp_path / "file", "model", 2, TREE, overwrite=False)
    return tmp_path / "file"


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_a_tree_comes_back(tmp_path, protocol):
    path = f"{protocol}{tmp_path}/new/file"
    write_archive(path, "model", 1, {"old": 1}, overwrite=False)
    with pytest.raises(OutputExistsError):
        write_archive(path, "model", 1, TREE, overwrite=False)
    write_archive(path, "model", 1, TREE, overwrite=True)
    found = read_archive(path, "model", 1)
    np.testing.assert_equal(found, TREE)
    assert [array.dtype for array in found["arrays"]] == [array.dtype for array in TREE["arrays"]]


def test_the_manifest_is_strict_json(file):
    manifest = json.loads(zipfile.ZipFile(file).read("manifest.json"), parse_constant=pytest.fail)
    assert (manifest["peakmeans"], manifest["version"]) == ("model", 2)


@pytest.mark.parametrize("value", [object(), np.array([{}])])
def test_objects_are_refused(tmp_path, value):
    with pytest.raises(TypeError):
        write_archive(tmp_path / "file", "model", 1, [value], overwrite=False)
    assert not list(tmp_path.iterdir())


def test_other_files_get_their_own_errors(file, tmp_path):
    np.savez(tmp_path / "other.npz", x=[1])
    (tmp_path / "text").write_text("a,b\n")
    for path, kind, version, message in [
        (file, "model", 1, "version 2.*Upgrade"),
        (file, "checkpoint", 2, "model file, not a checkpoint"),
        (tmp_path / "other.npz", "model", 2, "not a peakmeans model"),
        (tmp_path / "text", "model", 2, "not a peakmeans model"),
        (tmp_path, "model", 2, "is a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            read_archive(path, kind, version)
    with pytest.raises(PathNotFoundError):
        read_archive(tmp_path / "absent", "model", 2)


def test_damage_never_gives_other_values(file):
    whole = file.read_bytes()
    for position in range(0, len(whole), 5):
        file.write_bytes(whole[:position])
        with pytest.raises(InputError, match="damaged"):
            read_archive(file, "model", 2)
        file.write_bytes(whole[:position] + bytes([whole[position] ^ 0x10]) + whole[position + 1 :])
        try:
            np.testing.assert_equal(read_archive(file, "model", 2), TREE)
        except InputError as error:
            assert "damaged" in str(error)


def test_a_folder_is_never_replaced(file):
    with pytest.raises(OutputExistsError, match="folder"):
        write_archive(file.parent, "model", 1, {}, overwrite=True)
    assert file.exists()


@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_earlier_file(file, killed):
    pytest.importorskip("resource")
    script = f"""
import resource, signal, numpy
from peakmeans.outputs.archive import write_archive
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
write_archive({str(file)!r}, "model", 2, numpy.ones(2**20), overwrite=True)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if killed:
        assert done.returncode < 0
    else:
        assert "WriteError: Cannot write" in done.stderr
        assert list(file.parent.iterdir()) == [file]
    np.testing.assert_equal(read_archive(file, "model", 2), TREE)
