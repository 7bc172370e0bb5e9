import itertools
from collections import Counter

import numpy as np
import pytest
import zarr
from engine.probes import CHUNK_ROWS, CHUNKS, RowsByProcess, bits
from hypothesis import given, settings
from hypothesis import strategies as st

import peakmeans as pm
from peakmeans.engine import memory, progress
from peakmeans.engine.batch import RETRY_WAITS, JobSpec, PartialResult, join
from peakmeans.engine.memory import BLOCKS
from peakmeans.engine.placement import Placement, cut, place
from peakmeans.errors import InputError, ReadError
from peakmeans.statistics.moments import MomentsOf

quick = settings(derandomize=True, deadline=None, max_examples=60)
CHUNK_BYTES = CHUNK_ROWS * 16


class Brackets:
    """Not associative, so the result spells out the order of merging."""

    def merge(self, left, right):
        return f"({left} {right})"


def fold_in_pairs(items):
    while len(items) > 1:
        pairs = [items[i : i + 2] for i in range(0, len(items), 2)]
        items = [Brackets().merge(*pair) if len(pair) == 2 else pair[0] for pair in pairs]
    return items[0]


@quick
@given(st.lists(st.integers(0, 5), min_size=1, max_size=70), st.randoms(use_true_random=False))
def test_any_sharing_of_partitions_merges_like_a_plain_fold(owners, random):
    order, outcomes = JobSpec(Brackets(), None, len(owners)), [PartialResult() for _ in range(6)]
    for number in random.sample(range(len(owners)), len(owners)):
        outcomes[owners[number]].add(order, 0, number, str(number))
    whole = join(order, join(order, *outcomes[3:]), *outcomes[:3])
    assert list(whole.subtrees.values()) == [fold_in_pairs([str(number) for number in range(len(owners))])]


def test_a_run_of_neighbours_leaves_few_results():
    order, outcome = JobSpec(Brackets(), None, 5000), PartialResult()
    for number in range(1, 4095):
        outcome.add(order, 0, number, "")
    assert len(outcome.subtrees) == 22


@quick
@given(st.lists(st.integers(1, 99), min_size=1, max_size=60), st.lists(st.integers(1, 4), min_size=1, max_size=5))
def test_shares_are_complete_fair_and_keep_their_homes(lengths, counts):
    sizes, threads = dict(enumerate(lengths)), {f"w{i}": count for i, count in enumerate(counts)}
    shares = place(sizes, threads, {}, ())
    assert sorted(itertools.chain(*shares.values())) == list(sizes)
    for worker, share in shares.items():
        assert sum(sizes[n] for n in share) <= sum(lengths) * threads[worker] / sum(counts) + max(lengths)
        assert list(itertools.chain(*cut(share, [sizes[n] / 50 for n in share], threads[worker]))) == share
    homes = {number: worker for worker, share in shares.items() for number in share}
    assert place(sizes, {**threads, "new": 4}, homes, sizes) == shares


def test_uneven_cached_shares_are_evened_only_once_waiting_has_cost_more(probed):
    source, threads = pm.open_dataset(probed.path).source, {"a": 1, "b": 1}
    placement = Placement(source, source.partitions, remote=True)

    def shares():
        batches = placement.batches(RowsByProcess(cost=100), range(CHUNKS), threads, use_cache=True)
        return Counter(batch.worker for batch in batches for _ in batch.partitions)

    shares()
    placement.learn(PartialResult(homes={number: ("a" if number < 6 else "b", True) for number in range(CHUNKS)}))
    rounds = [shares() for _ in range(200)]
    assert rounds[:20] == [{"a": 6, "b": 2}] * 20
    assert {"a": 4, "b": 4} in rounds


@pytest.mark.parametrize(("cache", "kept"), [(0, 0), (3 * CHUNK_BYTES + 5, 3), ("auto", CHUNKS)])
def test_the_cache_keeps_a_fixed_part_within_its_budget(probed, cache, kept):
    before = memory.BLOCKS.used
    with pm.open_dataset(probed.array, cache=cache if cache in (0, "auto") else cache + before).session() as data:
        for _ in range(3):
            assert data.reduce(RowsByProcess()).total() == len(probed.rows)
        assert memory.BLOCKS.used - before == kept * CHUNK_BYTES
    assert sorted(probed.reads().values()) == [1] * kept + [3] * (CHUNKS - kept)
    assert memory.BLOCKS.used == before


def test_a_memo_that_does_not_fit_is_left_empty():
    before = memory.MEMOS.used
    memo = memory.Memo(before + 100)
    memo.put("slot", "small", 80)
    memo.put("other", "too much", 30)
    assert (memo.get("slot"), memo.get("other")) == ("small", None)
    del memo
    assert memory.MEMOS.used == before


def test_counted_passes_are_the_reads_of_each_chunk(probed):
    model = pm.KMeans(6, random_state=0).fit(pm.open_dataset(probed.array, cache=0))
    assert probed.reads() == {f"c/{chunk}/0": model.n_passes_ for chunk in range(CHUNKS)}


def test_passing_read_errors_change_nothing(probed):
    probed.trap(2, "fail", 5)
    assert bits(pm.KMeans(6, random_state=0).fit(probed.array)) == bits(pm.KMeans(6, random_state=0).fit(probed.path))
    assert not probed.traps_left()


def test_retries_are_bounded_and_the_error_names_the_chunk(probed):
    probed.trap(2, "fail", 100)
    with pytest.raises(ReadError, match=r"chunk c/2/0 .* the line dropped"):
        pm.KMeans(6).fit(probed.array)
    # Each try reads a second time, to find the chunk at fault.
    assert probed.reads()["c/2/0"] == 2 * (len(RETRY_WAITS) + 1)


def test_a_source_that_changes_during_a_fit_is_an_error(probed):
    def overwrite(step):
        if step.passes == 1:
            zarr.open_array(probed.path)[:10] = np.ones((10, 4))

    model = pm.KMeans(6, random_state=0)
    with progress.watch(overwrite), pytest.raises(InputError, match="changed during the fit"):
        model.fit(probed.path)
    assert not hasattr(model, "cluster_centers_")


def test_the_callers_array_is_not_charged_to_the_cache():
    X, before = np.ones((200_000, 4), np.float32), BLOCKS.used
    for rows, charged in ((X, 0), (X.astype(np.uint8), X.nbytes)):
        with pm.open_dataset(rows).session() as data:
            data.reduce(MomentsOf())
            assert BLOCKS.used - before == charged
