"""Reads a corpus where the work will be done: here, or on a cluster."""

from typing import Any

from embedjit.corpus import as_corpus
from embedjit.errors import import_extra


def read_corpus(source: Any, client: Any, shards: int | None) -> Any:
    """A `Corpus`; or with a Dask client, `Shards` on its workers."""
    if hasattr(source, "client"):
        return source
    if client is None:
        return as_corpus(source)
    import_extra("distributed", "cluster")
    from embedjit.cluster import Shards

    return Shards(client, source, shards)
