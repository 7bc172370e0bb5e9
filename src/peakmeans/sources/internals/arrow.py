"""What pyarrow has no public way to tell."""

from collections.abc import Iterator

import pyarrow.dataset as ds


def filtered_fragments(
    dataset: ds.Dataset, wanted: ds.Expression | None
) -> Iterator[tuple[ds.Fragment, ds.Expression | None]]:
    """Each fragment, with the filter on its rows. The public `get_fragments` refuses a filtered dataset."""
    for own in (dataset._scan_options.get("filter"), getattr(dataset, "filter_expression", None)):
        if own is not None:
            wanted = own if wanted is None else wanted & own
    if isinstance(dataset, ds.UnionDataset) or hasattr(dataset, "child"):
        for child in dataset.children if isinstance(dataset, ds.UnionDataset) else [dataset.child]:
            yield from filtered_fragments(child, wanted)
    else:
        yield from ((fragment, wanted) for fragment in dataset._get_fragments(wanted))
