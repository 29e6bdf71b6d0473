"""What a grammar means in Lagramge 1.2: shared subtrees, variables, C arithmetic and algebraic equations."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds


@pytest.fixture
def write_grammar(tmp_path):
    def write(text):
        (tmp_path / "grammar").write_text(text)
        return tmp_path / "grammar"

    return write


def list_equations(space):
    return ["; ".join(derivation.structure.lines) for derivation in space]


def test_equality_shares_a_subtree_and_its_constants(write_grammar):
    path = write_grammar("E -> F / (F + variable_x) { F.1 == F.2; }; F -> const[k:0:1:9] * V;")
    space = ds.Space.load(path, states="x", inputs=["u"])
    assert space.size == 2
    assert list_equations(space) == ["dx/dt = k*x/(k*x + x)", "dx/dt = k*u/(k*u + x)"]


def test_equality_shares_a_flow_between_equations(write_grammar, planted):
    path = write_grammar("S -> -F # F - F { F.1 == F.2; }; F -> const[k:0:1:9] * V;")
    record = planted(lambda t, x: [-0.5 * x[0], 0.5 * x[0] - 0.2 * x[1]], {"a": 10, "b": 1}, np.linspace(0, 12, 40))
    assert ds.Space.load(path, states=["a", "b"], inputs=[]).size == 4
    assert sorted(ds.discover(record, path, states=["a", "b"]).best.parameters.values()) == pytest.approx(
        [0.2, 0.5], rel=1e-3
    )


@pytest.mark.parametrize(
    ("rules", "size"),
    [
        ("E -> V * V * V { V.1 == V.3; /* all */ V.2 == V.3; };", 2),
        ("E -> V * V * V { V.3 == V.1; };", 4),
        ("E -> E * E { E.1 == E.2; } | V;", 8),
    ],
)
def test_shared_subtrees_are_counted_once(write_grammar, rules, size):
    space = ds.Space.load(write_grammar(rules), states="x", inputs=["u"])
    assert space.size == len(set(list_equations(space))) == size


def test_equality_shares_a_constant(write_grammar):
    path = write_grammar("E -> const[k:0:1:9] * variable_x + const[k:0:1:9] { const[k:0:1:9].1 == const[k:0:1:9].2; };")
    assert list_equations(ds.Space.load(path, states="x")) == ["dx/dt = k*x + k"]


@pytest.mark.parametrize("time_name", ["t", "year"])
def test_time_variable_is_the_value_of_its_column(write_grammar, time_name):
    times = pd.Index(np.arange(100.0, 121), name=time_name)
    record = pd.DataFrame({"x": 0.05 * times**2}, times)
    model = ds.fit(ds.Space.load(write_grammar(f"E -> const[a:0:1:9] * variable_{time_name};"), states="x"), record)
    assert list(model.parameters.values()) == pytest.approx([0.1], rel=1e-5)
    np.testing.assert_allclose(model.simulate(record.iloc[10:])["x"], record["x"].iloc[10:], rtol=1e-5)


def test_variable_t_is_a_column_that_need_not_be_time(write_grammar):
    record = pd.DataFrame({"t": 20.0, "x": 1 + 2.0 * np.arange(10)}, pd.Index(np.arange(10.0), name="day"))
    model = ds.fit(ds.Space.load(write_grammar("E -> const[a:0:1:9] * variable_t;"), states="x"), record)
    assert list(model.parameters.values()) == pytest.approx([0.1], rel=1e-5)


def test_rule_for_v_adds_to_the_variables(write_grammar):
    space = ds.Space.load(write_grammar("E -> V; V -> const[k:0:1:9];"), states="x", inputs=["u"])
    assert list_equations(space) == ["dx/dt = x", "dx/dt = u", "dx/dt = k"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("double f(double v) { return 2*v; } /* double f(double v) { return 3*v; } */", "2*x"),
        ("double f(double v) { return 2*v; }\n// double f(double v) { return 3*v; }", "2*x"),
        ("double f(double v /* a level, in m */) { // twice\n return 2 /* } */ * v; }", "2*x"),
        ("double f(double v) { return pow(v, 3/2); }", "x**1"),
        ("double f(double v) { return -7/2*v + v*7/2; }", "-3*x + x*7/2"),
        ("double f(double v) { return pow(v, 3./2) + (double) 1/2 + (double)(1/2); }", "x**(3/2) + 1/2"),
        ("double g(double n) { return n/2; } double f(double v) { return g(1)*v; }", "1/2*x"),
        ("#define HALF 1/2\ndouble f(double v) { return v*HALF + HALF*v; }", "x/2"),
        ("double exp(double v) { return 1 + v; } double f(double pi) { return exp(pi)*M_PI; }", "(1 + x)*pi"),
    ],
)
def test_formulas_follow_c(write_grammar, code, expected):
    space = ds.Space.load(write_grammar(f"%{{\n{code}\n%}}\nE -> f(variable_x);"), states="x")
    assert list_equations(space) == [f"dx/dt = {expected}"]


@pytest.mark.parametrize(
    ("code", "formula", "message"),
    [
        ("double f(int n) { return n; }", "f(V)", "a function of doubles"),
        ("int f(double v) { return v; }", "f(V)", "a function of doubles"),
        ("double log(double v) { if (v > 0) return v; return 0; }", "log(V)", "log, with 1 argument"),
        ("double f(double v) { return f(v); }", "f(V)", "f, with 1 argument"),
        ("double f(double v) { return v^2; }", "f(V)", r"'\^' has no counterpart"),
        ("#if 0\ndouble f(double v) { return v; }\n#endif", "f(V)", "may depend on #if"),
        ("#define pow(a, b) a", "pow(V, V)", "the macro pow has parameters"),
        ("", "abs(V)", "Write fabs"),
        ("", "V * V { V.1 == V.3; }", "names V.3"),
        ("", "V * V { V.1 != V.2; }", "write those that are allowed as alternatives"),
    ],
)
def test_c_that_would_change_its_meaning_is_refused(write_grammar, code, formula, message):
    with pytest.raises(ValueError, match=message):
        ds.Space.load(write_grammar(f"%{{\n{code}\n%}}\nE -> {formula};"), states="x", inputs=[])


def test_record_without_time_gives_an_algebraic_equation(write_grammar):
    path = write_grammar("E -> const[a:0:1:9] * V | const[a:0:1:9] * V * V { V.1 == V.2; };")
    record = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (20, 2)), columns=["u", "t_air"])
    record["y"] = 2.5 * record["u"] ** 2
    assert ds.Space.load(path, states="y", inputs=["u", "t_air"], kind="static").size == 4
    for model in (
        ds.discover(record, path, states="y").best,
        ds.discover(record.set_index("u"), path, states="y", kind="static").best,
    ):
        assert model.structure.lines == ["y = a*u*u"]
        assert model.parameters["a"] == pytest.approx(2.5)
    with pytest.raises(ValueError, match="indexed by 'u'"):
        ds.discover(record.set_index("u"), path, states="y")
