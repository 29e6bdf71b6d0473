"""`--json` prints training data only on request, and saved files stay whole."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds
from dynsift._cli import main

MARKER = "0.123456789"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rain = np.r_[float(MARKER), rng.uniform(size=79)]
    flow = 1 + lfilter([0, 0.5], [1, -0.6], rain) + rng.normal(0, 0.01, 80)
    pd.DataFrame({"rain": rain, "flow": flow}).rename_axis("time").to_csv("river.csv")
    (tmp_path / "task.toml").write_text('equations = {flow = "a*rain + record"}\nparameters = {a = [], record = []}')

    def run(line):
        assert main(shlex.split(line)) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "command",
    [
        "fit river.csv --task task.toml --kind static",
        "discover river.csv --task task.toml --kind static",
        "identify river.csv --output flow --inputs rain --order 1 1 1",
        "track river.csv --output flow --inputs rain",
    ],
)
def test_training_data_is_printed_only_on_request(run_command, command):
    assert MARKER not in run_command(f"{command} --json --save saved.json")
    assert MARKER not in run_command("show saved.json --json")
    assert MARKER in run_command(f"{command} --json --training-data")
    assert MARKER in run_command("show saved.json --json --training-data")
    assert MARKER in json.dumps(ds.load("saved.json").to_dict())


def test_controller_and_saved_ranking_omit_training_data(run_command):
    record = ds.read("river.csv")
    ds.save(ds.identify(record, output="flow", inputs=["rain"], order=(1, 1, 1)), "ranking.json")
    assert MARKER not in run_command("show ranking.json --json")
    assert MARKER not in run_command("control --model ranking.json --json")


def test_estimates_stay_in_the_json(run_command):
    printed = json.loads(run_command("fit river.csv --task task.toml --kind static --json"))
    assert printed["parameters"].keys() == printed["fit"]["standard_errors"].keys() == {"a", "record"}
