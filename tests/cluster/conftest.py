"""One Dask cluster and one Spark session for all the tests, on loopback."""

import os
import shutil
from pathlib import Path

import pytest
from cluster.local import spark_session

HERE = Path(__file__).parent


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(HERE):
            item.add_marker(pytest.mark.cluster)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    pytest.importorskip("pyspark", reason="the spark extra is not installed")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java 17, which is not installed")
    with spark_session(tmp_path_factory.mktemp("spark")) as session:
        yield session
