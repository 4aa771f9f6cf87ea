import pytest

from support.clusters import Cluster


@pytest.fixture
def cluster(tmp_path, postgres, schema, cluster_url):
    """Enter it with `async with`, which closes its nodes."""
    return Cluster(tmp_path, postgres, schema)
