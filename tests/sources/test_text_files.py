"""Text files in the forms that programs write them, and in forms that nothing writes."""

import contextlib
import csv
import io
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sources.reading import read, read_carried

from peakmeans.errors import InputError, PeakmeansError
from peakmeans.sources import open_source
from peakmeans.sources.tables import csv_file

VALUES = (np.random.default_rng(1).normal(size=(30, 3)) + 8 * np.tile(np.eye(3), (10, 1))).round(2)
ABC = ("a", "b", "c")


def text(row, header=""):
    return header + "".join(
        row.format(*values, i=i, n=i + 1, level="xyz"[i % 3]) + "\n" for i, values in enumerate(VALUES)
    )


def written(folder, content, name="t.data"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


FORMS = [
    (text("{:.18e} {:.18e} {:.18e}"), None, ()),
    (text("{:9.2f}{:9.2f}{:9.2f} "), None, ()),
    (text("{} \t{}  {}\r", "# a b c\n"), ABC, ()),
    (text("{},{},{}", "# a,b,c\n"), ABC, ()),
    (text("{} {} {}", "# made by a logger on day 3\n"), None, ()),
    (text("{} {} {}").replace(".", ","), None, ()),
    (text("item{i} {} {} {}"), None, ("column_1",)),
    (text('"item  {i}" {} {} {}', '"a" "b" "c"\n'), ABC, ("__index_level_0__",)),
    (text('"{n}"\t{}\t{}\t{}', '"a"\t"b"\t"c"\n'), ABC, ("__index_level_0__",)),
    (text("item{i}\t{}\t{}\t{}\t", "a\tb\tc\t\n"), ABC, ("__index_level_0__",)),
    (text("{},{},{},", "a,b,c\n"), ABC, ()),
    (text("{},{},{},{level}"), None, ()),
    (text("item{i},{},{},{}", "place,2019,2020,2021\n"), ("2019", "2020", "2021"), ("place",)),
    (text("{},{},{}", "400,410,420\n"), ("400", "410", "420"), ()),
    (text("{i},{},{},{}", "index,a,b,c\n"), ABC, ("index",)),
]


@pytest.fixture(params=[False, True], ids=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(csv_file, "HEAD_BYTES", 400)
        monkeypatch.setattr(csv_file, "BLOCK_BYTES", 40)


@pytest.mark.parametrize(("content", "features", "carried"), FORMS, ids=range(len(FORMS)))
def test_forms(tmp_path, blocks, content, features, carried):
    source = open_source(written(tmp_path, content))
    assert (source.feature_names, source.carried_names) == (features, carried)
    assert_array_equal(read(source), VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text("{},{},{}", "a,b,c\nkg,m,s\n"), "row of units, with 'kg'"),
        (text("{},{},{}", "sales,sales,costs\nmean,max,mean\n"), "second header row"),
        (text("item{i},{},{},{}", ",sales,,\nplace,2019,2020,2021\n"), "second header row"),
        (text("item{i}\t{}\t{}\t{}", "a\tb\tc\nfirst\t#DIV/0!\t1.5\t2\n"), "'a' .* row 1 holds '#DIV/0!'"),
        (text("{},{},{}", "a,b,c\n-,-,-\n"), "row of units"),
        (text("item{i},{}", "place,2019\n"), "`header=True`"),
        (text("{}:{}:{}x"), "`separator=`"),
        (text("{},{},{}", "a,b,c\n") + '1,2,"3\n4,5,6\n', "never closed"),
        (text("{},{},{}", "a,b,c\n") + "1,2\n", "Row 32 .* 2 cells"),
        (text("{},{},{}", "a,b,c\n") + "1,2,x\n", "'c' .* row 31 holds 'x'"),
        (text('{{"a": {}, "b": {}}}'), "JSON"),
        (b"PK\3\4\0\0\x99", "known format"),
    ],
    ids=range(12),
)
def test_the_cause_is_named(tmp_path, blocks, content, message):
    with pytest.raises(InputError, match=message):
        open_source(written(tmp_path, content))


def test_separator_and_header_are_remembered_where_they_apply(tmp_path):
    path = written(tmp_path, text("{}:{}:{}", "3:1:2\n"))
    known = open_source(path, separator=":", header=True).selection
    assert (known.names, known.separator, known.header) == (("3", "1", "2"), ":", True)
    assert_array_equal(read(path, remembered=known), VALUES)
    assert_array_equal(read(written(tmp_path, text("{1},{0},{2}", "1,3,2\n")), remembered=known), VALUES)
    assert_array_equal(read(VALUES, remembered=known), VALUES)
    with pytest.raises(InputError, match="no text file"):
        open_source(VALUES, header=False)
    with pytest.raises(InputError, match="one ASCII character"):
        open_source(path, separator="::")


def test_blocks_are_never_cut_inside_a_cell(tmp_path, blocks):
    notes = [f'line {i}\n1,2\n"quoted"' if i % 2 else f"plain {i}" for i in range(30)]
    csv.writer(content := io.StringIO()).writerows([("x", "note"), *zip(VALUES[:, 0], notes, strict=True)])
    source = open_source(written(tmp_path, content.getvalue() + '1,5" disk\n2,b\n'), keep=["note"])
    assert read_carried(source) == {"note": [*notes, '5" disk', "b"]}


def fuzzed(seed):
    rng = random.Random(seed)
    content = bytearray(rng.choice(FORMS)[0].encode()[: rng.choice([10, 60, 5000, 5000])])
    pieces = [
        *(bytes([byte]) for byte in b'",;|\t \r\n#.-e0\0\xff\x0b\x1c'),
        b"NA",
        b"true",
        b"1e999",
        b"9" * 30,
        b'""',
    ]
    pieces += [word.encode() for word in ("\ufeff", "²", "٣", "\u2028", "\xa0", "id", "\n\n", "Total")]
    for _ in range(rng.choice([1, 1, 1, 2, 5, 30])):
        place = rng.randrange(min(len(content), rng.choice([30, 5000])) + 1)
        content[place : place + rng.choice([0, 0, 1, 8])] = rng.choice(pieces)
    options = [{}, {}, {"header": True}, {"header": False}, {"separator": " "}, {"categories": True}, {"keep": ["a"]}]
    return bytes(content), rng.choice(options)


def test_any_bytes_give_a_result_or_one_of_our_errors(tmp_path, blocks):
    n_read = 0
    for seed in range(150):
        content, options = fuzzed(seed)
        with contextlib.suppress(PeakmeansError):
            source = open_source(written(tmp_path, content), **options)
            assert (
                sum(len(rows.values) for part in source.partitions for rows in part.read(carried=True)) == source.n_rows
            )
            n_read += 1
    assert 10 < n_read < 140
