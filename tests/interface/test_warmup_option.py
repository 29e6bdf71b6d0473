import json

import numpy as np
import pandas as pd

import dynsift as ds
from dynsift._cli import main


def test_warmup_estimates_a_hidden_state(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    times = np.arange(20.0)
    pd.DataFrame({"time": times, "x": 3 + 2 * times}).to_csv("track.csv", index=False)
    ds.save(ds.Model({"x": "v", "v": "0"}, hidden=["v"], initial={"x": 0, "v": 1}), "model.json")
    assert main(["simulate", "track.csv", "--model", "model.json", "--warmup", "5", "--json"]) == 0
    captured = capsys.readouterr()
    np.testing.assert_allclose([row["x"] for row in json.loads(captured.out)], 3 + 2 * times, rtol=1e-5)
    assert "5 rows" in captured.err
