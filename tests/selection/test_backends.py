"""The same results, to the last bit, wherever the jobs run."""

import os

import joblib
import pandas as pd
import pytest
import zoo
from threadpoolctl import threadpool_info

from gllvm_py import anova, bootstrap, cross_validate, gllvm, select
from gllvm_py.selection import workers

ARGUMENTS = zoo.arguments("negative.binomial", "missing") | {"n_init": 2}


def run(**options):
    def setting(fit):
        blas = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return {"blas": blas, "threads": fit._fitted.model.settings.threads, "process": os.getpid()}

    fit = gllvm(**ARGUMENTS)
    choice = select(**ARGUMENTS | {"num_lv": [0, 1, 2], "family": ["poisson", "negative.binomial"]}, **options)
    tables = [
        choice.table,
        choice.best.summary_frame(),
        anova(fit, fit.update(formula="~ c + kind"), test="bootstrap", nsim=5, **options),
        bootstrap(fit, nsim=4, **options).replicates,
        cross_validate(fit, 2, **options).table,
        cross_validate(fit, 2, by="cells", **options).table,
    ]
    return tables, bootstrap(fit, setting, nsim=2, **options).replicates


@pytest.fixture(scope="module")
def serial():
    return run(n_jobs=1)[0]


def check(found, serial, elsewhere):
    tables, settings = found
    for table, expected in zip(tables, serial, strict=True):
        pd.testing.assert_frame_equal(table, expected, check_exact=True)
    assert (settings[["blas", "threads"]] == 1).all(axis=None)
    assert (settings["process"] != os.getpid()).tolist() == elsewhere


def test_processes(serial):
    check(run(n_jobs=2), serial, [True, True])


def test_threads(serial):
    with joblib.parallel_config(backend="threading", n_jobs=3):
        check(run(), serial, [False, False])


def test_long_work_moves_to_processes(monkeypatch):
    monkeypatch.setattr(workers, "WORTH_PROCESSES", 0)
    monkeypatch.setattr(workers, "thread_count", lambda _: 2)
    found = workers.Workers(None, False, 1).map(lambda _: os.getpid(), range(4), "")
    assert [process == os.getpid() for process in found] == [True, False, False, False]


def test_a_dask_cluster(serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, local_directory=tmp_path, **loopback) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        check(run(), serial, [True, True])
