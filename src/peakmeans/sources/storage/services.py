"""Which paths are on the same storage service."""

from peakmeans.sources.storage.secrets import without_credentials


def may_share_options(data: str, other: str) -> bool:
    """Storage options are those of the data's service, and no other is shown them. Local data needs none."""
    return _service(data) in (None, _service(other))


def _service(url: str) -> str | None:
    protocol, remote, rest = without_credentials(url).partition("://")
    if not remote or protocol == "file":
        return None
    # In an object store's URL the host's place is taken by a bucket.
    return protocol if protocol in ("s3", "s3a", "gs", "gcs", "az", "abfs") else f"{protocol}://{rest.split('/')[0]}"
