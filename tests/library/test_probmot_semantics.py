"""What a task means in ProBMoT: its time column, `t`, the ranges of initial values, and output constants."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds

FILES = {
    "decay.pbl": """library Decays;
template entity Stock { vars: level {range: <0, 50>}; }
template entity Clock { vars: t; }
template process Decay(x : Stock, c : Clock) { consts: k {range: <0, 10>}; equations: td(x.level) = -k * x.level; }
""",
    "decay.pbm": """incomplete model Tank : Decays;
entity x : Stock { vars: level {role: endogenous}; }
entity clock : Clock {}
process decay(x, clock) : Decay {}
""",
    "task.xml": """<task><library>decay.pbl</library><incomplete>decay.pbm</incomplete>
<mappings><dimensions><dim name="time" col="hour"/></dimensions>
<endogenous><endo name="Tank.x.level" col="y"/></endogenous><outputs><out name="y" col="y"/></outputs></mappings>
<output><constants/><variables><var name="y">Tank.x.level</var></variables></output></task>""",
}
HOURS = np.arange(12.0, 42)
RECORD = pd.DataFrame({"hour": HOURS, "y": 20 * np.exp(-0.1 * (HOURS - 12))}, pd.Index(HOURS / 24, name="day"))


@pytest.fixture
def load_task(tmp_path):
    def load(*edits, name="task.xml", **keywords):
        for file, text in FILES.items():
            for old, new in edits:
                text = text.replace(old, new)
            (tmp_path / file).write_text(text)
        return ds.Space.load(tmp_path / name, **keywords)

    return load


@pytest.mark.parametrize("record", [RECORD, RECORD.reset_index(), RECORD.set_index("hour")])
def test_dimension_column_is_time(load_task, tmp_path, record):
    for model in (ds.fit(load_task(), record), ds.discover(record, load_task()).best):
        assert model.parameters["k"] == pytest.approx(0.1)
    ds.save(model, tmp_path / "model.json")
    later = ds.load(tmp_path / "model.json").simulate(record.iloc[5:])
    assert later.index.tolist() == HOURS[5:].tolist()
    np.testing.assert_allclose(later["x.level"], RECORD["y"].iloc[5:], rtol=1e-5)


def test_record_without_the_dimension_column_is_refused(load_task):
    with pytest.raises(ValueError, match="time is the column 'hour'"):
        ds.fit(load_task(), RECORD[["y"]])


def test_unmapped_t_is_the_value_of_time(load_task):
    edit = ("-k * x.level", "k * c.t")
    record = RECORD.assign(y=0.05 * HOURS**2)
    assert ds.fit(load_task(edit), record).parameters["k"] == pytest.approx(0.1)
    space = load_task(edit, name="decay.pbm", columns={"x.level": "y"})
    assert ds.fit(space, record.set_index("hour")).parameters["k"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", {"x.level": (0, 50)}),
        ("role: endogenous", "role: endogenous; fit_range: <1, 2>", {"x.level": (1, 2)}),
        ("role: endogenous", "role: endogenous; initial: 3", {"x.level": (3, 3)}),
        (
            "</task>",
            "<settings><initialvalues><usedatasetvalues>true</usedatasetvalues></initialvalues></settings></task>",
            {},
        ),
    ],
)
def test_template_range_bounds_an_initial_value(load_task, old, new, expected):
    assert load_task((old, new)).task.initial == expected


def test_output_constants_are_parameters(load_task):
    constants = '<cons name="gain" fit="true" lower="1" upper="9"/><cons name="base" fit="false" value="3"/>'
    space = load_task(
        ("<constants/>", f"<constants>{constants}</constants>"),
        (">Tank.x.level<", ">gain * Tank.x.level + base<"),
        ("role: endogenous", "role: endogenous; initial: 5"),
    )
    model = ds.fit(space, RECORD.assign(y=RECORD["y"] + 3))
    assert (model.parameters["gain"], model.parameters["k"]) == pytest.approx((4, 0.1))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("role: endogenous", "role: endogeneous", "line 2: level has the unknown role"),
        ("role: endogenous", "role: endogenous; intial: 1", "Did you mean 'initial'"),
        ("equations:", "equation:", "line 4: Decay has the unknown section 'equation'"),
        (": Decay {}", ": Decay { consts: K = 1; }", "line 4: Decay has no 'K'"),
        ("<constants/>", '<constants><cons name="gain" fit="true"/></constants>', "line 4: <cons> needs"),
        ("</dimensions>", '<dim name="depth" col="z"/></dimensions>', "only one <dim>"),
    ],
)
def test_entries_that_would_be_ignored_are_refused(load_task, old, new, message):
    with pytest.raises(ValueError, match=message):
        load_task((old, new))
