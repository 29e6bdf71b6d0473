import numpy as np
import pandas as pd
import pytest

import dynsift as ds
from dynsift.library._derivation import plainest
from dynsift.library._refinements import refinements

SUMS = {
    "sum_of_terms": {
        "args": ["x"],
        "one": "term(x)",
        "more": "term(x) + sum_of_terms(x)",
        "less": "sum_of_terms(x) - term(x)",
    },
    "term": {
        "args": ["x"],
        "constant": "c",
        "linear": "c*x",
        "square": "c*x**2",
        "cube": "c*x**3",
        "root": "c*sqrt(x)",
    },
}


def test_the_beam_finds_the_exhaustive_winner_from_a_part_of_the_space(forced_record, forced_space):
    beam = ds.discover(forced_record, forced_space)
    whole = ds.discover(forced_record, forced_space, search="exhaustive")
    assert whole.coverage == (forced_space.size, forced_space.size, True, "")
    assert not beam.coverage.complete
    assert beam.coverage.fitted < forced_space.size / 2
    assert f"Not exhaustive: the search fitted {beam.coverage.fitted:,} structures of 4,096" in str(beam)
    assert beam.best.forms == whole.best.forms == {"x.effect_u0": "linear", "x.effect_u3": "saturating"}


def test_a_cheap_space_is_exhausted(forced_record, forced_space_of):
    assert ds.discover(forced_record, forced_space_of(4)).coverage.complete


def test_a_recursive_space_of_billions(planted):
    record = planted(lambda t, x: 0.5 * x - 0.001 * x**2, {"N": 10}, np.arange(25))
    space = ds.Space({"N": "sum_of_terms(N)"}, process=SUMS, depth=10)
    assert space.size > 1e9
    ranking = ds.discover(record, space)
    assert sorted(form for path, form in ranking.best.forms.items() if path.endswith(".term")) == ["linear", "square"]
    assert sorted(ranking.best.parameters[name] for name in ("c_1", "c_2")) == pytest.approx([0.001, 0.5])
    assert ranking.coverage.fitted < 3000


def test_a_part_keeps_its_choices_when_it_is_wrapped_or_hoisted():
    grammar = {"e": {"args": ["x"], "a": "x", "b": "x**2", "wrapped": "exp(e(x))"}}
    space = ds.Space({"x": "e(x)"}, process=grammar, depth=4)
    parent = space.derive({"x.e": "wrapped", "x.e.e": "b"}, plainest)
    near = {refinement.derivation.structure.lines[0] for refinement in refinements(space, parent)}
    assert {"dx/dt = x**2", "dx/dt = exp(exp(x**2))", "dx/dt = exp(x)"} <= near


def test_a_time_budget_ends_the_search_with_an_answer(forced_record, forced_space_of):
    ranking = ds.discover(forced_record, forced_space_of(9), search="exhaustive", time_budget=0.5)
    assert ranking.coverage.stopped == "time budget"
    assert not ranking.coverage.complete
    assert "Stopped by the time budget" in str(ranking)
    assert ranking.best.r2["x"] > 0


def test_one_answer_in_one_thread_or_with_helper_processes(forced_record, forced_space, forced_ranking, monkeypatch):
    from dynsift.discovery import _helpers

    answered, load = [], _helpers.pickle.load
    monkeypatch.setattr(_helpers, "_SECONDS_WITHOUT", 0)
    monkeypatch.setattr(_helpers.pickle, "load", lambda pipe: (load(pipe), answered.append(pipe.name))[0])
    ranking = ds.discover(forced_record, forced_space, workers=3)
    pd.testing.assert_frame_equal(ranking.table, forced_ranking.table, check_exact=True)
    assert len({name for name in answered if isinstance(name, int)}) == 2


def test_the_work_of_a_helper_that_dies_is_done_here():
    from dynsift.discovery._helpers import _Helper

    helper = _Helper()
    with helper.process:
        assert helper.run(abs, -2) == 2
        helper.process.kill()
        assert helper.run(abs, -3) == 3
        helper.process.stdin.raw.close()


def test_support_is_the_weight_of_the_models_with_each_form(forced_ranking):
    support, table = forced_ranking.support, forced_ranking.table
    weights = np.exp(-(table["bic"] - table["bic"].min()) / 2)
    has = table["forms"].str.contains("effect_u1=linear")
    assert support.loc[("x.effect_u1", "linear"), "support"] == pytest.approx(weights[has].sum() / weights.sum())
    assert support.loc[("x.effect_u1", "linear"), "best_rank"] == has.idxmax()
    assert support.loc[("x.effect_u0", "linear"), "support"] > 0.9
    assert support.loc[("x.effect_u2", "absent"), "support"] > 0.6
    np.testing.assert_allclose(support["support"].groupby("process").sum(), 1)
    assert forced_ranking[:1].support["support"].eq(1).all()


def test_the_lake_task(shared_file):
    space = ds.Space.load(shared_file("benchmarks/lake_task.toml"))
    truth = space.derive(
        {"growth.temperature": "bell", "growth.maybe_nutrient_din": "absent", "phyto.respiration": "second_order"}
    ).structure
    days, random = np.arange(1821), np.random.default_rng(0)
    drivers = {
        "temp": (22, 0.25, 220),
        "rad": (200, 0.5, 170),
        "po4": (6, 0.7, 40),
        "din": (25, 0.7, 70),
        "zoo": (2, 0.4, 130),
    }
    record = pd.DataFrame(
        {
            name: size * np.exp(swing * np.cos((days - peak) / 58) + 0.1 * np.sin(days / random.uniform(5, 30)))
            for name, (size, swing, peak) in drivers.items()
        }
    )
    values = {name: np.sqrt(low * high) for name, (low, high) in truth.parameters.items()} | {"mu": 1.2}
    clean = ds.Model.from_structure(truth, values, {"phyto": 5}).simulate(record)["phyto"][::7]
    record["phyto"] = clean * random.lognormal(0, 0.1, len(clean))
    best = ds.discover(record, space).best
    assert np.log(best.fitted["phyto"][clean.index] / clean).std() < 0.04
