import contextlib
import json
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster, Nanny

import dynsift as ds
from dynsift._cli import main
from dynsift.discovery import _session

SEARCH = """
import pickle, signal, sys, dynsift as ds
signal.signal(signal.SIGINT, signal.default_int_handler)
record, space, options = pickle.load(open("task.pickle", "rb"))
ranking = ds.discover(record, space, checkpoint="search.db", **options)
print(ranking.coverage.stopped, len(ranking), ranking.best.r2["x"] > 0)
"""


def batches_in(path):
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db,
    ):
        return db.execute("SELECT count(*) FROM batches").fetchone()[0]
    return 0


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def search_under_way(folder, record, space, **options):
    (folder / "task.pickle").write_bytes(pickle.dumps((record, space, options)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SEARCH], cwd=folder, **pipes) as process:
        try:
            wait_for(lambda: batches_in(folder / "search.db") >= 12)
            yield process
        finally:
            process.kill()


@pytest.fixture
def fitted_batches(monkeypatch):
    calls, fit_batch = [], _session.fit_batch
    monkeypatch.setattr(_session, "fit_batch", lambda batch: (calls.append(batch), fit_batch(batch))[1])
    return calls


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_search_resumes_to_the_same_answer(
    tmp_path, forced_record, forced_space, forced_ranking, fitted_batches, stop
):
    with search_under_way(tmp_path, forced_record, forced_space, workers=1) as process:
        process.send_signal(stop)
        output, _ = process.communicate()
    assert output.startswith("interrupted") if stop == signal.SIGINT else not output
    kept = batches_in(tmp_path / "search.db")
    resumed = ds.discover(forced_record, forced_space, checkpoint=tmp_path / "search.db", workers=1)
    pd.testing.assert_frame_equal(resumed.table, forced_ranking.table, check_exact=True)
    assert 0 < len(fitted_batches) == batches_in(tmp_path / "search.db") - kept


def test_ctrl_c_keeps_the_ranking_so_far(tmp_path, forced_record, forced_space_of):
    with search_under_way(tmp_path, forced_record, forced_space_of(9), search="exhaustive") as process:
        process.send_signal(signal.SIGINT)
        output, messages = process.communicate(timeout=60)
    stopped, count, usable = output.split()
    assert (stopped, usable, process.returncode) == ("interrupted", "True", 0)
    assert 20 < int(count) < 4**9
    assert messages == "dynsift: interrupted. The ranking holds what was fitted so far.\n"


def test_a_finished_checkpoint_fits_nothing_again(tmp_path, logistic_record, growth_ranking, fitted_batches):
    ds.discover(logistic_record, "population", checkpoint=tmp_path / "search.db")
    fitted_batches.clear()
    again = ds.discover(logistic_record, "population", checkpoint=tmp_path / "search.db")
    assert again.best.parameters == growth_ranking.best.parameters
    assert not fitted_batches


def test_a_checkpoint_of_another_engine_opens_but_its_fits_are_not_used(tmp_path, fitted_batches, capsys):
    path = tmp_path / "search.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript((Path(__file__).parents[1] / "interface/saved/checkpoint_1.sql").read_text())
    assert len(ds.discover(ds.example(), "population", checkpoint=path, workers=1)) == 5
    assert "another version" in capsys.readouterr().err
    assert 0 < len(fitted_batches) == batches_in(path) - 5
    fitted_batches.clear()
    ds.discover(ds.example(), "population", checkpoint=path, workers=1)
    assert not fitted_batches


def test_a_worker_with_another_engine_is_refused(logistic_record, monkeypatch):
    monkeypatch.setattr("dynsift.discovery._workers.compute_engine_version", lambda: "older")
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another version"):
        ds.discover(logistic_record, "population", executor=pool)


def test_a_checkpoint_of_another_search_is_refused(tmp_path, logistic_record):
    def space(rate):
        return ds.Space({"N": "f(N)"}, process={"f": {"args": ["x"], "a": {"formula": "r*x", "r": [0, rate]}}})

    path = tmp_path / "search.db"
    ds.discover(logistic_record, space(1), checkpoint=path)
    before = path.read_bytes()
    for record, task, options, part in [
        (logistic_record, space(2), {}, "task"),
        (logistic_record * 1.000001, space(1), {}, "record"),
        (logistic_record, space(1), {"seed": 1}, "seed"),
        (logistic_record, space(1), {"errors": "additive"}, "way of fitting"),
    ]:
        with pytest.raises(ValueError, match=f"with another {part}\\."):
            ds.discover(record, task, checkpoint=path, **options)
    assert path.read_bytes() == before


def test_a_maps_checkpoint_knows_how_its_drivers_were_read(tmp_path, logistic_record):
    space, path = ds.Space({"N": "r*N"}, parameters={"r": []}, kind="difference"), tmp_path / "search.db"
    ds.discover(logistic_record, space, checkpoint=path)
    with pytest.raises(ValueError, match="another way of fitting"):
        ds.discover(logistic_record, space, checkpoint=path, interpolation="linear")


@pytest.mark.parametrize("content", ["t,N\n1,2\n", "x", None])
def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path, logistic_record, content):
    path = tmp_path / "precious"
    if content:
        path.write_text(content)
    else:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE samples (x)")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="as a checkpoint"):
        ds.discover(logistic_record, "population", checkpoint=path)
    assert path.read_bytes() == before


def test_any_executor(logistic_record, growth_ranking):
    with ThreadPoolExecutor(2) as pool:
        assert (
            ds.discover(logistic_record, "population", executor=pool).best.parameters == growth_ranking.best.parameters
        )


@pytest.fixture(scope="module")
def cluster():
    # With no dashboard the scheduler still opens an HTTP port, by default on every interface.
    options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}, "worker_class": Nanny}
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options) as local, Client(local) as client:
        yield client


def test_dask_gives_the_same_answer_when_a_worker_is_killed(
    cluster, tmp_path, forced_record, forced_space, forced_ranking
):
    victim = next(iter(cluster.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(ds.discover, forced_record, forced_space, executor=cluster, checkpoint=tmp_path / "db")
        wait_for(lambda: batches_in(tmp_path / "db") >= 6)
        os.kill(victim, signal.SIGKILL)
        at_the_kill = batches_in(tmp_path / "db")
        pd.testing.assert_frame_equal(running.result().table, forced_ranking.table, check_exact=True)
    assert batches_in(tmp_path / "db") > at_the_kill


def test_the_command_line_reaches_a_scheduler(cluster, tmp_path, logistic_record, growth_ranking, capsys, monkeypatch):
    logistic_record.to_csv(tmp_path / "counts.csv")
    monkeypatch.setattr("dynsift.discovery._workers.Helpers", None)  # so that nothing can be fitted here
    assert (
        main(
            [
                "discover",
                str(tmp_path / "counts.csv"),
                "--library",
                "population",
                "--json",
                "--scheduler",
                cluster.scheduler.address,
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["best"]["parameters"] == pytest.approx(growth_ranking.best.parameters)
