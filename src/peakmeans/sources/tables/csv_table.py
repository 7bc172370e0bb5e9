"""Text files as one table."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa

from peakmeans.sources.base import Source
from peakmeans.sources.options import Options
from peakmeans.sources.storage.files import Files
from peakmeans.sources.tables.csv_file import CsvFile
from peakmeans.sources.tables.head import Head
from peakmeans.sources.tables.parsed import Parsed
from peakmeans.sources.tables.parts import Implied, TableBatch, describe
from peakmeans.sources.tables.plan import plan_table

MOST_THREADS = 16


def open_csv(files: Files, options: Options) -> Source:
    name, named, n_threads = files.given.name, True, min(pa.cpu_count(), MOST_THREADS)
    verbatim: set[str] = set()
    with ThreadPoolExecutor(n_threads) as pool:
        parsed = Parsed(pool)
        for location, keys in zip(files.each(), files.partition_keys(), strict=True):
            file = CsvFile(location, options, verbatim)
            for data in file.batches(pool, 2 * n_threads):
                implied = Implied(keys, {}, file.name, file.n_rows, file.layout.decimal_comma)
                parsed.add(TableBatch(data, file.name, 0, implied))
            named &= file.layout.named
            parsed.end_part(describe(file.name, file.n_rows, file.schema(), keys))
    head = Head(parsed.parts, parsed.scan, of_files=True, untyped=True)
    source = parsed.source(name, plan_table(name, head, options, "names" if named else "positions"), files)
    known = options.remembered
    separator = known.separator if known and options.separator is None else options.separator
    header = known.header if known and options.header is None else options.header
    source.selection = replace(source.selection, separator=separator, header=header)
    return source
