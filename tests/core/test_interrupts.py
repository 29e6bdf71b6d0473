"""Ctrl-C raises KeyboardInterrupt within two seconds, and ends the work of every thread."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from dynsift.core._compiled import entry_point

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Each call is first made on a small input, which loads its kernels, and then on one that would take minutes.
SCRIPT = """
import signal, threading
import numpy as np, pandas as pd
import dynsift as ds

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
oscillator = ds.Model({"x": "v", "v": "-w*w*x"}, parameters={"w": 1}, initial={"x": 1, "v": 0})
population = ds.Model({"N": "1 + b*N - d*N"}, parameters={"b": 1, "d": 1.01}, initial={"N": 50})

def make_rows(size):
    return pd.DataFrame(index=[0, 10.0 * size])

def fit(size, workers):
    times = np.arange(50 + size) / 10
    record = pd.DataFrame({"x": np.cos(times), "v": -np.sin(times)}, times)
    ds.fit({"x": "a*v", "v": "c*sin(x) - b*x"}, record + 0.1 * np.cos(times**2)[:, None], workers=workers)

calls = [
    lambda size: oscillator.simulate(make_rows(3 * size)),
    lambda size: oscillator.simulate_batch(make_rows(size**0.4), pd.DataFrame({"w": np.ones(size)})),
    lambda size: ds.ensemble(oscillator, make_rows(size), size=600, parameters={"w": (1, 2)}, workers=2),
    lambda size: ds.ensemble(population, make_rows(size), size=100, demographic=True),
    lambda size: fit(size, 1),
    lambda size: fit(size, 2),
]
for call in calls:
    call(1)
    try:
        print("started", flush=True)
        call(100_000)
    except KeyboardInterrupt:
        for thread in threading.enumerate():
            if thread is not threading.main_thread() and not thread.daemon:
                thread.join()
        print("interrupted", flush=True)
"""
CALL_COUNT = 6


def test_sigint_interrupts_long_calls():
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True) as process:
        try:
            for index in range(CALL_COUNT):
                assert process.stdout.readline() == "started\n"
                time.sleep(0.5)
                sent = time.monotonic()
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == "interrupted\n", index
                assert time.monotonic() - sent < 2, index
            assert process.wait(10) == 0
        finally:
            process.kill()


def test_interrupt_while_a_result_is_boxed_is_not_a_system_error():
    @entry_point
    def iterate_recurrence(count):
        total = 0.0
        for _ in range(count):
            total = 0.999 * total + 1.0
        return total, np.zeros(1), np.ones(1)

    iterate_recurrence(1)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            iterate_recurrence(100_000_000)
    finally:
        signal.signal(signal.SIGALRM, previous)
