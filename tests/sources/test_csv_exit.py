"""Python aborts if one of Arrow's threads drops a Python object while the interpreter exits."""

import threading
import weakref

import pytest
from pyarrow import csv

from peakmeans.errors import InputError
from peakmeans.sources import open_source


@pytest.mark.parametrize("text", ["a,b\n,\n", "a,b\n1,2\n3,4\n5\n"])
def test_a_refused_file_leaves_nothing_with_arrows_threads(text, tmp_path, monkeypatch):
    read_csv, handlers = csv.read_csv, []

    def open_with_a_slow_thread(stream, reading, parsing, converting):
        handlers.append(weakref.ref(parsing.invalid_row_handler))
        threading.Thread(target=lambda held: threading.Event().wait(0.2), args=[(stream, parsing)]).start()
        try:
            return read_csv(stream, reading, parsing, converting)
        finally:
            del stream, parsing

    monkeypatch.setattr(csv, "read_csv", open_with_a_slow_thread)
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=r"no rows|has 1 cells"):
        open_source(tmp_path / "t.csv")
    assert [handler() for handler in handlers] == [None]
