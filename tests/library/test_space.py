import numpy as np
import pytest

import dynsift as ds
from dynsift.library._canonical import canonical_key

TWO = {"f": {"args": ["x"], "linear": {"formula": "k*x"}, "square": {"formula": "k*x**2"}}}
LIMIT = {"limit": {"args": ["x"], "monod": "x/(x + k)", "ivlev": "1 - exp(-x/k)"}}
TREE = {"g": {"args": ["x"], "leaf": "k*x", "pair": "g(x) + g(x)"}}


def formulas(space):
    return ["; ".join(derivation.structure.lines) for derivation in space]


@pytest.mark.parametrize(
    ("keywords", "size"),
    [
        ({"equations": {"x": "f(x) - f(x)"}}, 4),
        ({"equations": {"x": "f(f(x))"}}, 4),
        ({"equations": {"x": "f.square(x) - maybe(f(x))"}}, 3),
        ({"equations": {"x": "-q", "y": "q"}, "flows": {"q": "f(x)"}}, 2),
        ({"equations": {"x": "-maybe(q)", "y": "maybe(q)"}, "flows": {"q": "f(x)"}}, 1 + 3 * 2),
        ({"equations": {"x": "maybe(p) + f(x)"}, "flows": {"p": "maybe(q)*f(x)", "q": "f(x)"}}, 2 * (1 + 3 * 2)),
        ({"equations": {"x": "product(limit([a, b, c]))"}}, 8),
        ({"equations": {"x": "sum(maybe(f([a, b])))"}}, 9),
        ({"equations": {"x": "min(limit([a, b])) + max([a, b]) + min(f(a), b)"}}, 8),
        ({"equations": {"x": "g(x)"}, "depth": 1}, 1),
        ({"equations": {"x": "g(x)"}, "depth": 4}, 26),
    ],
)
def test_the_count_is_the_number_of_derivations(keywords, size):
    space = ds.Space(**keywords, process=TWO | LIMIT | TREE)
    assert space.size == size == len({tuple(derivation.chosen.items()) for derivation in space})


@pytest.mark.parametrize("seed", range(30))
def test_random_grammars_count_what_they_list(seed):
    random = np.random.default_rng(seed)

    def formula(names, size=2):
        if size == 0:
            return random.choice(names)
        layouts = [
            "{} + {}",
            "{} - maybe({})",
            "({})*maybe({})",
            "f({})*{}",
            "g({}) + {}",
            "sum(maybe(f([x, y]))) + {}*{}",
        ]
        return random.choice(layouts).format(formula(names, size - 1), random.choice(names))

    process = {
        "f": {"args": ["x"], "plain": "k*x"},
        "g": {"args": ["x"], "end": "f(x)", "more": formula(["x", "y"], 1)},
    }
    flows = {"p": formula(["x", "q"], 1), "q": formula(["x"], 1)}
    equations = {"x": formula(["x", "p", "q"]) + " - maybe(p) + maybe(q)"}
    space = ds.Space(equations, flows=flows, process=process, depth=2)
    assert space.size == len({tuple(derivation.chosen.items()) for derivation in space})


def test_a_vast_space_is_counted_without_listing_it():
    size = 1
    for _ in range(8):
        size = 1 + size**2
    assert ds.Space({"x": "g(x)"}, process=TREE, depth=9).size == size > 1e44


def test_the_lake_task(shared_file):
    space = ds.Space.load(shared_file("benchmarks/lake_task.toml"))
    assert space.size == 44_352
    assert "growth.nutrient_po4.k" in space.derive({}).structure.parameters


def test_maybe_drops_to_zero_as_a_term_and_to_one_as_a_factor():
    assert formulas(ds.Space({"x": "x*maybe(u) - maybe(v)"})) == [
        "dx/dt = x*u - v",
        "dx/dt = x*u",
        "dx/dt = x - v",
        "dx/dt = x",
    ]
    assert formulas(ds.Space({"x": "-maybe(x)"})) == ["dx/dt = -x", "dx/dt = 0"]
    assert formulas(ds.Space({"x": "x/maybe(u)"})) == ["dx/dt = x/u", "dx/dt = x"]


def test_a_dropped_flow_takes_its_factor_along():
    space = ds.Space({"x": "-q", "y": "e*q"}, flows={"q": "maybe(f.linear(x))"}, parameters={"e": []}, process=TWO)
    assert [list(derivation.structure.parameters) for derivation in space] == [["e", "q.f.k"], []]


def test_lists_pass_through_processes_and_each_member_has_its_own_parameters():
    growth = {"growth": {"args": ["x", "foods"], "liebig": "mu*x*min(limit(foods))"}}
    structure = (
        ds.Space({"p": "growth(p, [po4, no3])"}, process=LIMIT | growth)
        .derive({"p.growth.limit_no3": "ivlev"})
        .structure
    )
    assert list(structure.parameters) == ["p.growth.mu", "p.growth.limit_po4.k", "p.growth.limit_no3.k"]
    assert structure.lines == ["dp/dt = mu*p*min(po4/(po4 + k_po4), 1 - exp(-no3/k_no3))"]


def test_a_process_sees_only_its_arguments_and_time():
    structure = ds.Space({"x": "f(x) + k"}, process={"f": {"args": ["y"], "only": "x*y*k*t"}}).derive({}).structure
    assert set(structure.parameters) == {"x.f.x", "x.f.k"}
    assert structure.inputs == ("k",)


def test_a_task_file_finds_libraries_beside_it(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'libraries = ["population"]\n[process.loss]\nargs = ["x"]\nany.formula = "mortality(x)"'
    )
    (tmp_path / "task.toml").write_text(
        '\N{BYTE ORDER MARK}kind = "ode"\nlibraries = ["mine.toml"]\nhidden = ["N"]\n'
        '[equations]\nN = "b*growth(N) - loss(N)"\n'
        '[parameters]\nb = [-inf, inf]\n[initial]\nN = 1\n[observations]\npelts = "0.1*N"\n'
        '[columns]\npelts = "Pelts (1000s)"',
        encoding="utf-8",
    )
    assert ds.Space.load(tmp_path / "task.toml").size == 10


def test_a_library_that_includes_itself(tmp_path):
    (tmp_path / "loop.toml").write_text('libraries = ["loop.toml"]')
    with pytest.raises(ValueError, match="includes itself"):
        ds.Space({"x": "1"}, libraries=[tmp_path / "loop.toml"])


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("exp(maybe(x))", {}, "`maybe` takes"),
        ("x**maybe(2)", {}, "`maybe` takes"),
        ("growht(x)", {"libraries": ["population"]}, "Did you mean 'growth'"),
        ("growth.logistik(x)", {"libraries": ["population"]}, "Did you mean 'logistic'"),
        ("growth(x, x)", {"libraries": ["population"]}, "takes 1 argument"),
        ("growth([x, y])", {"libraries": ["population"]}, "is a list where one value is needed"),
        ("x", {"libraries": ["populaton"]}, "Did you mean 'population'"),
        ("sum()", {}, "takes one list"),
        ("x", {"kind": "pde"}, "kind"),
        ("a*x", {"parameters": {"a": [2, 1]}}, "for a range"),
        ("f(x)", {"process": {"f": {"args": ["x"], "again": "f(x)"}}}, "No structure is complete"),
        ("f(x)", {"process": {"f": {"args": ["x"], "a": {"formula": "k*x", "K": [0, 1]}}}}, "Did you mean 'k'"),
        ("exp(x)", {"process": {"exp": {"args": ["x"], "a": "x"}}}, "reserved"),
        ("g(x)", {"process": TREE, "depth": 20}, "Lower `depth`"),
    ],
)
def test_a_faulty_task_gets_a_reason(formula, keywords, message):
    with pytest.raises(ValueError, match=message):
        ds.Space({"x": formula}, **keywords)


def key(formula, **ranges):
    parameters = {name: ranges.get(name, []) for name in "abc" if name in formula}
    return canonical_key(ds.Space({"x": formula}, parameters=parameters).derive({}).structure)


@pytest.mark.parametrize(
    ("left", "right"),
    [("a*x*(1 - x/b)", "x*c - c*x**2/a"), ("a*x + b*u", "a*u + x*b"), ("min(x, a)/(a + x)", "1/(x + b)*min(b, x)")],
)
def test_the_same_structure_has_one_key(left, right):
    assert key(left) == key(right)


@pytest.mark.parametrize(
    ("left", "right"),
    [("a*x + b*u", "a*x + a*u"), ("a*x - b", "b - a*x"), ("a*x + b*u + b*v", "a*x + a*u + b*v"), ("x**a", "a**x")],
)
def test_different_structures_have_different_keys(left, right):
    assert key(left) != key(right)


def test_formulas_that_would_multiply_out_vastly_still_get_a_key():
    assert key("(" * 40 + "a*x" + "+b)**2" * 40) == key("(" * 40 + "x*b" + "+c)**2" * 40)
    flows = {"f0": "x"} | {f"f{k + 1}": f"f{k}*sin(f{k})" for k in range(60)}
    assert canonical_key(ds.Space({"x": "f60"}, flows=flows).derive({}).structure) != key("x")


def test_an_endless_chain_of_flows_is_refused():
    with pytest.raises(ValueError, match="too deeply"):
        ds.Space({"x": "f2000"}, flows={"f0": "x"} | {f"f{k + 1}": f"f{k}" for k in range(2000)}).derive({})


def test_ranges_tell_structures_apart():
    assert key("a*x") != key("a*x", a=[0, 1])
