import numpy as np
import pandas as pd
import pytest
from probmot import BRANCH, LOOP

import dynsift as ds

LIBRARY = """library Ponds; /* Written for these tests. */
template entity Stock { vars: level {range: <0, inf>}; }
template entity Alga : Stock { vars: limit {aggregation: AGGREGATION}; consts: rate {range: <0.1, 2>}; }
template entity Salt : Stock { consts: yield {range: <0, 1>; unit: "g/g"}; }
template process Growth(a : Alga, salts : Salt<0, inf>) {
    processes: Limit(a, <s:salts>);
    equations: td(a.level) = a.rate * a.limit * a.level,
               td(<s:salts>.level) = -s.yield * a.rate * a.limit * a.level;
}
template process Limit(a : Alga, s : Salt) { consts: half {range: <1e-2, 10>}; }
template process Monod : Limit { equations: a.limit = s.level / (half + s.level); }
template process Hill : Limit { equations: a.limit = pow(s.level, 2) / (half + pow(s.level, 2)); }
template process Loss(x : Stock) {}
template process NoLoss : Loss {}
template process Decay : Loss { consts: k {range: <0, 1>}; equations: td(x.level) = -k * x.level; }
"""
MODEL = """incomplete model Pond : Ponds;
entity alga : Alga { vars: level {role: endogenous; initial: 1}, limit {role: endogenous}; consts: rate = null; }
entity p : Salt { vars: level {role: endogenous; initial: null}; consts: yield = 0.5; }
entity n : Salt { vars: level; }
process growth(alga, SALTS) : Growth {}
process loss(alga) : Loss { consts: k {fit_range: <0.01, 0.2>}; }
"""
TASK = """<task>
<library>pbl/ponds.pbl</library><incomplete>pond.pbm</incomplete>
<mappings><exogenous><exo name="Pond.n.level" col="N"/></exogenous>
<outputs><out name="chl" col="Chl"/><out name="p" col="P" weight="2"/></outputs></mappings>
<output><variables><var name="chl">2 * Pond.alga.level</var><var name="p">Pond.p.level</var></variables></output>
</task>"""


@pytest.fixture
def load(tmp_path):
    def write(name="pond.pbm", aggregation="product", salts="[p, n]", edits=(), **keywords):
        texts = {
            "ponds.pbl": LIBRARY.replace("AGGREGATION", aggregation),
            "pond.pbm": MODEL.replace("SALTS", salts),
            "task.xml": TASK,
        }
        for file, text in texts.items():
            for old, new in edits:
                text = text.replace(old, new)
            (tmp_path / file).write_text(text, encoding="utf-8-sig", newline="\r\n")
        return ds.Space.load(tmp_path / name, **keywords)

    return write


@pytest.mark.parametrize(
    ("aggregation", "combine"),
    [("product", np.prod), ("minimum", np.min), ("maximum", np.max), ("average", np.mean), ("sum", np.sum)],
)
def test_equations_are_gathered_as_probmot_gathers_them(load, planted, aggregation, combine):
    structure = load(aggregation=aggregation).derive({"growth.Limit_n": "Hill", "loss": "Decay"}).structure
    values = {"alga.rate": 0.4, "p.yield": 0.5, "growth.Limit_p.half": 2, "growth.Limit_n.half": 3, "loss.k": 0.1}
    assert structure.parameters["loss.k"] == (0.01, 0.2)

    def rates(t, state):
        growth = 0.4 * combine([state[1] / (2 + state[1]), 4 / 7]) * state[0]
        return [growth - 0.1 * state[0], -0.5 * growth]

    start = {"alga.level": 1, "p.level": 9}
    expected = planted(rates, start, range(4))
    run = ds.Model.from_structure(structure, values, start).simulate(pd.DataFrame({"n.level": 2.0}, expected.index))
    np.testing.assert_allclose(run, expected, rtol=1e-6)


@pytest.mark.parametrize(("salts", "size"), [("[p, n]", 8), ("p", 4), ("[[p], [p, n]]", 12), ("[[], [p, n]]", 18)])
def test_sizes_with_sets_that_are_given_or_searched(load, salts, size):
    space = load(salts=salts)
    assert space.size == size == len(list(space))


def test_a_library_or_a_compartment_changes_nothing_but_names(load):
    assert load("ponds.pbl").size == 8
    space = load(edits=[("entity alga", "compartment bay : Bay { entity alga"), ("0.2>}; }", "0.2>}; } }")])
    assert (space.size, space.task.states) == (8, ("bay.alga.level", "bay.p.level"))


def test_a_task_maps_the_columns_and_is_searched(load, planted):
    def rates(t, state):
        growth = 0.8 * state[1] / (2 + state[1]) * (2 + np.sin(t)) / (3 + np.sin(t)) * state[0]
        return [growth - 0.1 * state[0], -0.5 * growth]

    record = planted(rates, {"Chl": 1, "P": 9}, np.linspace(0, 12, 150), 0.003) * [2, 1]
    space = load("task.xml")
    model = ds.discover(record.assign(N=2 + np.sin(record.index)), space).best
    assert model.forms == {"growth.Limit_p": "Monod", "growth.Limit_n": "Monod", "loss": "Decay"}
    assert model.parameters["rate"] == pytest.approx(0.8, rel=0.03)
    assert space.notes == (
        "task.xml, line 4: `weight` is not translated; each output is weighted by its own variance.",
    )


def test_every_untranslatable_construct_is_named_with_its_line(load):
    with pytest.raises(ValueError, match="Cannot translate") as error:
        load(edits=[("(half + s.level)", "datamax(s.level)"), ("-k * x.level", "-k * (x.level > 1)")])
    assert "ponds.pbl, line 11: the function datamax" in str(error.value)
    assert "ponds.pbl, line 15: a comparison" in str(error.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "entity n : Salt",
            "entity n : Slat",
            "pond.pbm, line 4: the library has no template 'Slat'. Did you mean 'Salt'",
        ),
        ("loss(alga)", "loss(algae)", "line 6: there is no entity 'algae'"),
        ("growth(alga", "growth(p", "line 5: no template under 'Growth' takes these entities"),
        ("-k * x.level", "-k * x.depth", "line 15: 'x.depth' is not a constant"),
        ("-k * x.level", "-k ** x.level", r"ponds.pbl, line 15: '\*' is not expected"),
        ("-k * x.level", "-" * 5000 + "k", "line 15: the formula is nested more than 100"),
        ("Loss(x : Stock) {}", "Loss(x : Stock) : Decay {}", "inherits from itself"),
        ("incomplete model", "unspecified model", "line 1: 'unspecified' models"),
        ("<0.1, 2>", "<2, 0.1>", "line 3: the range <2, 0.1> is empty"),
        ("Pond.n.level", "Pond.x.level", "task.xml, line 3: 'Pond.x.level' is not a variable"),
        ("</outputs>", "</output>", "task.xml, line 4: the XML is malformed"),
        (">pond.pbm", ">lost.pbm", "line 2: there is no file lost.pbm"),
    ],
    ids=lambda text: text[:20],
)
def test_faults_are_named_with_their_line(load, old, new, message):
    with pytest.raises(ValueError, match=message):
        load("task.xml", edits=[(old, new)])


def test_bled(shared_file):
    folder = shared_file("data/probmot/bled00")
    record, space = ds.read(folder / "bledtruth.data", time="date"), ds.Space.load(folder / "aquatic_exhaustive.xml")
    assert space.size == ds.Space.load(folder / "BledIncomplete.pbm", inputs=["daph.conc"]).size == 27_216
    assert space.task.states == ("phyto.conc",)

    truth = ds.Space.load(folder / "BledTruth00.pbm", columns=space.task.columns)
    assert ds.fit(truth, record).score(record)["rmse"].item() == pytest.approx(0.093, abs=0.001)
    assert ds.discover(record, space).best.score(record)["rmse"].item() <= 0.05


@pytest.mark.parametrize(
    ("folder", "incomplete", "truth", "data", "columns", "size"),
    [
        ("loop", "SyntheticNetworkLocalExt", "SyntheticNetworkTruth", "repressive", LOOP, 3**9),
        ("ss8", "IncompleteSSBranch", "SSBranch", "branch", BRANCH, 3**8),
    ],
)
def test_the_networks_load_and_run(shared_file, folder, incomplete, truth, data, columns, size):
    folder = shared_file(f"data/probmot/{folder}")
    record, space = ds.read(folder / f"{data}.data"), ds.Space.load(folder / f"{incomplete}.pbm", columns=columns)
    assert space.size == size
    assert min(ds.fit(ds.Space.load(folder / f"{truth}.pbm", columns=columns), record).r2.values()) > 0.98
    assert len(ds.discover(record, space, time_budget=2)) > 1
