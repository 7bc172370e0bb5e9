import itertools
from collections import Counter
from dataclasses import replace

import dask.array
import numpy as np
import pytest
import zarr
from engine.subtotals import Subtotal, Wide
from engine.test_faults import kill_one, striking
from hypothesis import given, settings
from hypothesis import strategies as st

import peakmeans as pm
from peakmeans.engine import cache, memory, progress
from peakmeans.engine.batch import Batch, JobSpec, PartialResult, join
from peakmeans.engine.placement import Placement, along_tree
from peakmeans.engine.task_graph import round_of

PARTITIONS = 13


@pytest.fixture
def path(tmp_path):
    rows = np.random.default_rng(0).normal(size=(10, 2))
    zarr.create_array(tmp_path / "rows.zarr", data=rows, chunks=(10, 2))
    return tmp_path / "rows.zarr"


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sets(st.integers(0, 40), min_size=1), st.integers(1, 20))
def test_each_run_along_the_tree_gives_one_result(numbers, longest):
    numbers = sorted(numbers)
    runs = along_tree([numbers[i : i + longest] for i in range(0, len(numbers), longest)])
    assert list(itertools.chain(*runs)) == numbers
    for run in runs:
        gathered = PartialResult()
        for number in run:
            gathered.add(JobSpec(Wide(), None, 64), 0, number, Subtotal(0))
        assert len(gathered.subtrees) == 1
        assert len(run) <= longest


def test_whole_subtrees_stay_whole():
    assert along_tree([[3, 4, 5, 6], [7, 8, 9, 10], [12]]) == [[3], [4, 5, 6, 7], [8, 9], [10], [12]]


def test_workers_hold_one_copy_of_each_job(cluster, path):
    with pm.open_dataset(path, cache=7 * 160).subset([0] * PARTITIONS).session() as data:
        first, second = data.reduce(Wide()), data.reduce(Wide())
    np.testing.assert_array_equal(first.values, second.values)
    assert set(Counter(process for process, _ in first.jobs).values()) == {1}
    assert second.jobs.isdisjoint(first.jobs)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_lost_worker_changes_no_bit_of_large_results(expendable, path, lazy):
    data = pm.open_dataset(dask.array.from_zarr(path) + 1 if lazy else path).subset([0] * PARTITIONS)
    expected = replace(data, local=True).reduce(Wide())
    listener, plan = striking(("wide step", lambda: kill_one(expendable)))
    with progress.watch(listener):
        np.testing.assert_array_equal(data.reduce(Wide()).values, expected.values)
    assert not plan


def test_a_dropped_block_leaves_no_hole_among_large_results(path):
    source = pm.open_dataset(path).source
    placement = Placement(source, source.partitions, remote=True)
    placement.learn(PartialResult(homes={0: ("a", True)}))
    for _ in range(2):
        [batch] = placement.batches(Wide(), [0], {"a": 1}, use_cache=True)
        assert batch.partitions[0] is source.partitions[0]


def test_few_subtotals_wait_and_few_travel():
    batches = [Batch("ab"[number // 100], {number: None}) for number in [*range(37, 200), *range(37)]]
    spec = JobSpec(Wide(), None, 200)
    work = round_of(spec, batches, {}, "lease", None, None)
    [layer] = work.graph.layers.values()
    todo, held, most, moves = {key: layer[key] for key in work.assigned}, {}, 0, 0
    while todo:
        needs = {key: task.dependencies & work.assigned.keys() for key, task in todo.items()}
        key = max((key for key in todo if needs[key] <= held.keys()), key=layer.annotations["priority"])
        held[key] = join(spec, *map(held.pop, needs[key]))
        for number in work.batches[key].partitions if key in work.batches else ():
            held[key].add(spec, 0, number, Subtotal(0))
        moves += sum(work.assigned[part] != work.assigned[key] for part in needs[key])
        most = max(most, sum(len(gathered.subtrees) for gathered in held.values()))
        del todo[key]
    assert list(held) == work.roots
    assert most <= 8
    assert moves <= 3


@pytest.mark.parametrize(("given", "kept"), [(None, 1), (10**9, 6)])
def test_blocks_make_room_for_a_large_job_unless_the_user_set_their_limit(given, kept):
    held, size = cache.Cache(given, 2e9, 3e8, 1), 8 * 10**7
    for number in range(6):
        assert memory.BLOCKS.take(size, held.room_for_blocks)
        held.partitions[number] = cache.CachedPartition(blocks=[], nbytes=size)
    assert not held.reserve(1e8)
    held.reserve(1e9)
    held.reserve(0)
    assert [number for number, entry in held.partitions.items() if entry.blocks is not None] == list(range(kept))
    assert (held.room_for_blocks < 2 * size) == (given is None)
    held.close()
