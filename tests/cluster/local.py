"""Real engines on loopback, which stop with the block that starts them."""

import os
import sys
from contextlib import contextmanager


@contextmanager
def dask_client(folder, **options):
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=str(folder), **loopback, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def spark_session(folder):
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "Europe/Amsterdam",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    jvm = SparkContext._gateway.proc
    try:
        yield session
    finally:
        session.stop()
        SparkContext._gateway.shutdown()
        jvm.stdin.close()  # the JVM exits when its input ends
        jvm.wait(30)
        SparkContext._gateway = SparkContext._jvm = None
