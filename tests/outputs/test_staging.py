import uuid
from pathlib import Path

import pytest

from peakmeans.errors import InputError, OutputExistsError, WriteError
from peakmeans.outputs import ownership
from peakmeans.outputs.staging import check_target, staged
from peakmeans.sources import Location


@pytest.fixture(params=["disk", "object store"])
def root(request, tmp_path):
    return Location(tmp_path if request.param == "disk" else f"memory://{uuid.uuid4().hex}")


@pytest.fixture(autouse=True)
def any_output_is_ours(monkeypatch):
    monkeypatch.setitem(ownership.FILES, "test", (lambda file: True,))
    monkeypatch.setitem(ownership.FOLDERS, "test", (lambda folder, names: names,))


def fill(place, files):
    """A folder from a dict, or a file from bytes."""
    if isinstance(files, bytes):
        place.fs.makedirs(place.path.rpartition("/")[0], exist_ok=True)
        place.fs.pipe_file(place.path, files)
    else:
        for name, content in files.items():
            fill(place / name, content)


def contents(root):
    return {path.removeprefix(root.path + "/"): root.fs.cat_file(path) for path in root.listing()}


def test_nothing_shows_until_it_is_complete(root):
    with staged(root / "new/out", "test") as stage:
        fill(stage, {"a": b"1", "deep": {"b": b"2"}})
        assert not root.fs.exists(f"{root.path}/new/out")
    assert contents(root) == {"new/out/a": b"1", "new/out/deep/b": b"2"}


@pytest.mark.parametrize("old", [b"old", {"a": b"old", "stale": b"old"}])
@pytest.mark.parametrize(("new", "expected"), [(b"new", {"out": b"new"}), ({"a": b"new"}, {"out/a": b"new"})])
def test_replacing_needs_permission_and_success(root, old, new, expected):
    fill(root / "out", old)
    before = contents(root)
    with pytest.raises(OutputExistsError, match="overwrite"):
        check_target(root / "out")
    with pytest.raises(KeyboardInterrupt), staged(root / "out", "test", overwrite=True) as stage:
        fill(stage, new)
        raise KeyboardInterrupt
    assert contents(root) == before
    with staged(root / "out", "test", overwrite=True) as stage:
        fill(stage, new)
    assert contents(root) == expected


def test_an_output_that_appears_meanwhile_is_kept(root):
    with pytest.raises(OutputExistsError), staged(root / "out", "test") as stage:
        fill(stage, b"ours")
        fill(root / "out", b"theirs")
    assert contents(root) == {"out": b"theirs"}


def test_a_failure_leaves_no_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), staged(tmp_path / "a/b/out", "test") as stage:
        fill(stage, {"x": b"1"})
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


def test_a_name_that_looks_like_a_glob_touches_no_neighbour(tmp_path):
    root = Location(tmp_path)
    fill(root, {"out1": {"a": b"neighbour"}})
    for content in (b"first", b"second"):
        with staged(root / "out[1]", "test", overwrite=True) as stage:
            fill(stage, {"a": content})
    assert contents(root) == {"out1/a": b"neighbour", "out[1]/a": b"second"}
    with pytest.raises(InputError, match="plainer"):
        check_target("memory://bucket/out[1]")


@pytest.mark.parametrize("output", ["data/in", "data/in/labels", "data", "data/other/../in"])
def test_an_output_never_touches_its_input(root, output):
    fill(root, {"data": {"in": {"a": b"1"}}})
    with pytest.raises(InputError, match="would touch the input"):
        check_target(root / output, overwrite=True, inputs=[root / "data/in"])
    check_target(root / "data/in2", inputs=[root / "data/in"])


def test_nor_through_a_link_and_never_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "in")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="would touch the input"):
        check_target("link/out", inputs=[Location("in")])
    with pytest.raises(InputError, match="cannot be all of"):
        check_target(Path("."), overwrite=True)


def test_a_store_that_fails_while_publishing_loses_no_data(monkeypatch):
    root = Location(f"memory://{uuid.uuid4().hex}")
    copy = type(root.fs).cp_file

    def copy_all_but_the_marker(self, source, target, **options):
        if target.endswith("_SUCCESS"):
            raise OSError("the store is down")
        copy(self, source, target, **options)

    monkeypatch.setattr(type(root.fs), "cp_file", copy_all_but_the_marker)
    with pytest.raises(WriteError, match="the store is down"), staged(root / "out", "test") as stage:
        fill(stage, {"a": b"new", "_SUCCESS": b""})
    assert contents(root) == {}

    fill(root / "out", {"a": b"old", "_SUCCESS": b""})
    with (
        pytest.raises(WriteError, match="new data is at") as caught,
        staged(root / "out", "test", overwrite=True) as stage,
    ):
        fill(stage, {"a": b"new", "_SUCCESS": b""})
    assert stage.path in str(caught.value)
    assert contents(stage) == {"a": b"new", "_SUCCESS": b""}
    assert "out/_SUCCESS" not in contents(root)
