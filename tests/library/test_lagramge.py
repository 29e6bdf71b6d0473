import numpy as np
import pytest

import dynsift as ds

GROWTH = """%{
#include <math.h>
double saturation(double k, double v) { return(v / (v + k)); }
double tangled(double v) { if (v > 0) return v; return 0; }
%}
E -> const[r:0:1:5] * F * variable_P - const[m:0:0.1:2] * variable_P;
F -> V | saturation(const[_:0:1:10], V)
   | pow(V, 2);
"""


@pytest.fixture
def load(tmp_path):
    def write(text, **keywords):
        (tmp_path / "grammar").write_text(text)
        return ds.Space.load(tmp_path / "grammar", **keywords)

    return write


def test_each_alternative_is_a_form(load):
    space = load(GROWTH, states="P", inputs=["N (mg/L)"])
    lines = [derivation.structure.lines[0] for derivation in space]
    assert space.size == len(lines) == 6
    assert lines[0] == "dP/dt = r*P*P - m*P"
    assert lines[3] == "dP/dt = r*`N (mg/L)`/(`N (mg/L)` + c)*P - m*P"
    assert lines[4] == "dP/dt = r*P**2*P - m*P"
    assert list(space.derive({}).structure.parameters.values()) == [(0, 5), (0, 2)]
    assert not space.notes


@pytest.mark.parametrize(("depth", "size"), [(3, 2), (4, 6), (5, 14)])
def test_depth_is_the_height_of_the_tree_of_nonterminals(load, depth, size):
    assert load("E -> E + F | F; F -> const[_:0:1:2] * V;", states="x", inputs=["u"], depth=depth).size == size


def test_a_system_takes_its_right_hand_sides_together(load):
    text = "S -> A # -A | variable_y # const[x:0:1:2] * const[x:0:1:2]; A -> variable_x | variable_u;"
    systems = ["; ".join(derivation.structure.lines) for derivation in load(text, states=["x", "y"])]
    assert len(systems) == 5
    assert (systems[1], systems[4]) == ("dx/dt = x; dy/dt = -u", "dx/dt = y; dy/dt = x2*x3")


def test_a_grammar_is_searched(tmp_path, planted):
    def rate(t, x):
        return 0.9 * (2 + np.sin(t)) / (5 + np.sin(t)) * x - 0.3 * x

    record = planted(rate, {"P": 1}, np.linspace(0, 30, 200), 0.002)
    (tmp_path / "growth.gramm").write_text(GROWTH)
    ranking = ds.discover(
        record.assign(N=2 + np.sin(record.index)), tmp_path / "growth.gramm", states=["P"], inputs=["N"]
    )
    assert dict(zip("rcm", ranking.best.parameters.values(), strict=True)) == pytest.approx(
        {"r": 0.9, "c": 3, "m": 0.3}, rel=0.15
    )


def test_a_sum_that_is_multiplied_is_noted(load):
    space = load("E -> const[_:0:1:2] * F;\nF -> G;\nG -> variable_x + variable_u;", states="x")
    assert space.derive({}).structure.lines == ["dx/dt = c*(x + u)"]
    assert space.notes == ("grammar, line 1: F is taken as a whole, as if in brackets.",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pow(V, 2)", "tangled(V)", "line 8: tangled, with 1 argument, is neither"),
        ("pow(V, 2)", "V * V { V.1 < V.2; }", "line 8: the constraint"),
        ("pow(V, 2)", "V < V", "line 8: '<' has no counterpart"),
        ("pow(V, 2)", "G", "line 8: there is no rule for G"),
        ("pow(V, 2)", "V # V", "line 8: this has 2 right-hand sides"),
        ("pow(V, 2)", "V V", "line 8: Cannot read the formula"),
        ("pow(V, 2)", "system", "line 8: 'system' is not a variable"),
        ("const[_:0:1:10]", "const[_:0:10]", "line 7: const.* is not of the form"),
        ("pow(V, 2);", "V @ V;", "line 8: '@' is not expected"),
    ],
)
def test_what_cannot_be_translated_is_named_with_its_line(load, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(GROWTH.replace(old, new), states="P", inputs=[])


def test_what_the_command_line_would_say_is_asked_for(load):
    with pytest.raises(ValueError, match="with `states`"):
        load(GROWTH)
    with pytest.raises(ValueError, match="Name the drivers with `inputs`"):
        load(GROWTH, states="P")
