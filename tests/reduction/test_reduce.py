import control
import linear_systems as systems
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds
from dynsift.case_studies import cascade


def impulse_error(model):
    impulse = pd.DataFrame({"inflow": np.eye(1, 300)[0]})
    truth = cascade().simulate(impulse)["outflow"]
    return ((model.simulate(impulse)["outflow"] - truth) ** 2).sum() / (truth**2).sum()


def test_the_cascade_at_order_five():
    model = ds.reduce(cascade(), order=5).best
    assert model.order[0] == 5
    assert impulse_error(model) <= 2.3e-5


@pytest.mark.parametrize(("order", "best_known"), [((3, 3, 1), 1.5e-2), ((5, 5, 1), 2.24e-5), ((7, 7, 1), 2.8e-9)])
def test_the_cascades_best_known_optima(order, best_known):
    assert impulse_error(ds.reduce(cascade(), order=order).best) == pytest.approx(best_known, rel=0.05)


def test_the_lowest_order_within_tolerance_is_picked():
    table = ds.reduce(cascade(), tolerance=1e-4).table
    assert table.loc[0, ["impulse", "step", "random"]].max() <= 1e-4
    assert (table.loc[table["n"] < table["n"][0], "error"] > 1e-4).all()


def test_a_pure_delay_needs_no_pole():
    model = ds.reduce(lambda record: 2 * record["u"].shift(200, fill_value=0), inputs="u", outputs="y", dt=1).best
    assert (model.order, model.gain) == ((0, 1, 200), pytest.approx(2))


def test_a_late_second_path_is_not_missed():
    def two_paths(record):
        return record["u"] + record["u"].shift(600, fill_value=0)

    ranking = ds.reduce(two_paths, inputs="u", outputs="y", dt=1, max_order=1)
    assert ranking.objection


def test_a_continuous_delay_is_found_between_the_samples():
    model = ds.reduce(ds.TransferFunction([1], [4, 1], continuous=True, delay=2.5)).best
    assert model.order == (1, 1, pytest.approx(2.5))


def test_a_running_total_is_an_integrator():
    ranking = ds.reduce(lambda record: record["u"].cumsum(), inputs="u", outputs="y", dt=1)
    assert ranking.best.den.tolist() == [1, -1]
    assert "An integrator, so no steady state" in str(ranking)


def lake():
    """At a load of 100, tp settles at 10, and small changes fade at a rate of 20 with a gain of 0.05."""
    return ds.Simulator.from_ode(lambda t, x, u: u - x**2, initial=[3], inputs=["load"], outputs=["tp"])


def test_the_reduced_model_keeps_the_operating_point_and_the_units():
    model = ds.reduce(lake(), baseline={"load": 100}, dt=0.01).best
    assert model.operating_point == pytest.approx({"load": 100, "tp": 10})
    assert (model.gain, model.modes["time_constant"][0]) == pytest.approx((0.05, 0.05), rel=0.01)
    run = model.simulate(pd.DataFrame({"load": 101.0}, index=np.arange(100) / 100))
    assert run["tp"].iloc[-1] == pytest.approx(101**0.5, rel=1e-4)


def test_no_model_is_presented_as_best_if_none_meets_the_tolerance():
    ranking = ds.reduce(lake(), baseline={"load": 100}, dt=0.01, amplitude=90, max_order=3, nonlinear=False)
    with pytest.raises(ds.FitError, match="No model meets the tolerance"):
        _ = ranking.best
    assert max(ranking[0].validation.values()) == pytest.approx(ranking.table["error"].min(), rel=0.1)
    assert "smaller `amplitude`" in str(ranking)


def test_other_inputs_stay_at_their_baseline():
    model = ds.Model({"x": "a*b - x", "y": "x - y"}, initial={"x": 0, "y": 0}, interpolation="hold")
    reduced = ds.reduce(model, inputs=["a"], outputs=["x"], baseline={"a": 1, "b": 3}, dt=0.5).best
    assert reduced.gain == pytest.approx(3, rel=1e-4)


TIME_CONSTANTS = 10.0 ** np.arange(6)


def stiff_function(record):
    u = record["u"].to_numpy()
    return sum(lfilter([0, -np.expm1(-1 / tau)], [1, -np.exp(-1 / tau)], u) for tau in TIME_CONSTANTS)


def stiff_ode():
    def rates(t, x, u):
        return (u - x) / TIME_CONSTANTS

    return ds.Simulator.from_ode(rates, initial=np.zeros(6), inputs="u", outputs="y", observe=lambda t, x, u: x.sum())


@pytest.mark.parametrize(
    ("system", "options"),
    [
        (stiff_function, {"inputs": "u", "outputs": "y", "dt": 1}),
        (stiff_ode(), {"baseline": {"u": 100}, "dt": 1}),
        (stiff_ode(), {}),
        ((np.diag(-1 / TIME_CONSTANTS), 1 / TIME_CONSTANTS[:, None], np.ones((1, 6))), {}),
    ],
    ids=["fixed step", "spun up", "no step given", "matrices"],
)
def test_time_constants_from_1_to_100_000(system, options):
    model = ds.reduce(system, tolerance=1e-7, **options).best
    np.testing.assert_allclose(
        model.modes[["time_constant", "gain"]], np.c_[TIME_CONSTANTS[::-1], np.ones(6)], rtol=1e-3
    )
    assert model.dt == options.get("dt")
    assert control.dcgain(model.to_control()) == pytest.approx(6, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_length_and_sampling_are_found_in_any_unit_of_time(scale):
    simulator = ds.Simulator.from_ode(lambda t, x, u: (u - x**2) / scale, initial=[3], inputs="load", outputs="tp")
    model = ds.reduce(simulator, baseline={"load": 100}).best
    assert model.continuous
    assert model.modes["time_constant"].tolist() == pytest.approx([0.05 * scale], rel=0.01)


def test_the_range_of_validity_is_where_steps_stay_within_the_tolerance():
    model = ds.reduce(lake(), baseline={"load": 100}, dt=0.01).best
    # A step of d settles sqrt(100 + d) - 10 higher, about d/400 short of d/20: within 1e-3 while d < 13.
    assert model.valid_range == {"load": pytest.approx((90, 110))}
    errors = model.linearity.set_index("change")["error"]
    assert errors[30] == pytest.approx((1.5 / (130**0.5 - 10) - 1) ** 2, rel=0.15)
    assert errors.index.min() >= -100


def test_a_simulator_that_fails_on_large_steps_only_limits_the_range():
    def picky(record):
        if record["u"].max() > 20:
            raise OverflowError("too much")
        return lfilter([0, 1], [1, -0.5], record["u"])

    assert ds.reduce(picky, inputs="u", outputs="y", dt=1).best.valid_range["u"] == (-100, 10)


@pytest.mark.parametrize(
    ("system", "message"),
    [
        (lambda record: 1 / 0, "The unperturbed run failed. ZeroDivisionError: division by zero. Check that it runs"),
        (
            lambda record: record["u"].mask(record["u"] < 0),
            "random run failed. .* nan for 'y' at .* smaller `amplitude`",
        ),
    ],
)
def test_a_simulator_that_raises_or_returns_nan_is_reported(system, message):
    with pytest.raises(ds.SimulationError, match=message):
        ds.reduce(system, inputs="u", outputs="y", dt=1)


@pytest.mark.parametrize("limit", [4, 5, 7, 12])
def test_the_limit_on_runs_is_kept(limit):
    calls = []

    def counted(record):
        calls.append(len(record))
        return lfilter([0, 0.01], [1, -0.99], record["u"])

    model = ds.reduce(counted, inputs="u", outputs="y", baseline={"u": 5}, dt=1, max_runs=limit).best
    assert len(calls) <= limit
    assert (model.order, model.gain) == ((1, 1, 1), pytest.approx(1, rel=1e-3))
    assert model.operating_point["y"] == pytest.approx(5, rel=1e-5)


def test_a_seasonal_baseline_is_subtracted():
    def seasonal(record):
        return lfilter([0, 0.2], [1, -0.8], record["u"]) + 30 * np.sin(record.index / 7)

    ranking = ds.reduce(seasonal, inputs="u", outputs="y", baseline={"u": 10}, dt=1)
    assert ranking.best.den == pytest.approx([1, -0.8])
    assert "changes from the unperturbed run" in str(ranking)


def test_the_users_own_input_is_validated_on():
    flood = pd.DataFrame({"load": 100 + 80 * np.sin(np.arange(60) / 10) ** 2}, np.arange(60) / 100)
    options = {"baseline": {"load": 100}, "dt": 0.01, "scenarios": {"flood": flood}, "max_order": 2}
    assert ds.reduce(lake(), **options).best.validation["flood"] < 1e-3
    ranking = ds.reduce(lake(), **options, nonlinear=False)
    assert ranking[0].validation["flood"] > 1e-3 > ranking[0].validation["step"]
    assert ranking.objection
    doubled = ds.reduce(
        lake(), baseline={"load": 100}, scenarios={"step": flood.assign(load=200)}, max_order=2, nonlinear=False
    )
    assert doubled[0].validation["own step"] > 1e-3


@pytest.mark.parametrize("dt", [0.5, None])
def test_several_inputs_and_outputs(dt):
    detailed = ds.Model({"x": "a*b - x", "y": "x - y/5 + c"}, initial={"x": 0, "y": 0})
    model = ds.reduce(detailed, baseline={"a": 1, "b": 3, "c": 2}, dt=dt).best
    np.testing.assert_allclose(model.gain, [[3, 1, 0], [15, 5, 5]], rtol=1e-3)
    assert [model[name].order[0] for name in "xy"] == [1, 2]
    assert model["y", "c"].gain == model.gain.loc["y", "c"]
    assert model.to_control().nstates == 3

    inputs = pd.DataFrame([1, 3, 2] * (1 + 0.005 * np.random.default_rng(0).normal(size=(100, 3))), columns=[*"abc"])
    inputs.iloc[0] = [1, 3, 2]
    inputs.index = inputs.index / 2
    np.testing.assert_allclose(model.simulate(inputs), detailed.simulate(inputs, {"x": 3, "y": 25}), rtol=2e-4)


def test_runs_recorded_by_an_outside_program():
    runs = ds.experiments({"load": 100}, dt=0.01, duration=1, spin_up=1)
    recorded = {name: run.join(lake().simulate(run)).round(8) for name, run in runs.items()}
    model = ds.reduce(recorded, inputs="load", outputs="tp").best
    assert (model.dt, model.order) == (0.01, (1, 1, 1))
    assert model.operating_point == pytest.approx({"load": 100, "tp": 10})
    assert set(model.validation) == {"impulse", "prbs", "step", "random"}
    assert model.valid_range["load"] == pytest.approx((90, 110))


@pytest.mark.parametrize(("slowest", "integrates"), [(1.0, True), (0.9995, False)])
def test_recorded_runs_tell_an_integrator_from_a_slow_mode(slowest, integrates):
    def outside(u):
        return lfilter([0, 0.2], [1, -slowest], u) + lfilter([0, 0.8], [1, -0.97], u)

    runs = ds.experiments({"u": 0}, dt=1, duration=300)
    model = ds.reduce([run.assign(y=outside(run["u"])) for run in runs.values()], inputs="u", outputs="y").best
    assert sorted(model.poles.real) == pytest.approx([0.97, slowest])
    assert np.isinf(model.gain) == integrates
    assert bool(model.notes) != integrates


def test_runs_that_were_not_planned_here():
    times = np.arange(150.0)
    step = pd.DataFrame({"f": 4.0, "T": 14 + 2 * -np.expm1(-times / 10)}, times)
    ramp = pd.DataFrame(
        {"f": times / 50, "T": 14 + lfilter([0, -np.expm1(-0.1) / 2], [1, -np.exp(-0.1)], times / 50)}, times
    )
    control_run = pd.DataFrame({"f": 0.0, "T": 14.0}, times)
    model = ds.reduce({"4x": step, "1pct": ramp, "control": control_run}, inputs="f", outputs="T").best
    assert model.modes[["time_constant", "gain"]].to_numpy() == pytest.approx(np.array([[10, 0.5]]))
    with pytest.raises(ValueError, match="leaves none to validate on"):
        ds.reduce([step, control_run], inputs="f", outputs="T")
    with pytest.raises(ValueError, match="In the run 'run 1': An output is missing"):
        ds.reduce([step.assign(T=step["T"].shift()), ramp], inputs="f", outputs="T")


def test_a_drifting_control_run_is_subtracted_at_the_times_that_each_run_covers():
    years = pd.Index(np.arange(1000.0, 1400), name="year")
    unperturbed = pd.DataFrame({"f": 0.0, "T": 14 + np.sin(years / 30)}, years)

    def branch(first, forcing):
        base = unperturbed.loc[first:].iloc[: len(forcing)]
        return base.assign(f=forcing, T=base["T"] + lfilter([0, 0.05], [1, -0.9], forcing))

    runs = [branch(1100, np.ones(150)), branch(1220, np.arange(150) / 150), unperturbed]
    assert ds.reduce(runs, inputs="f", outputs="T").best.den == pytest.approx([1, -0.9])
    with pytest.raises(ValueError, match="does not cover the times of 'run 2'"):
        ds.reduce([*runs[:2], unperturbed.loc[:1300]], inputs="f", outputs="T")


def test_the_prbs_is_of_maximal_length():
    prbs = ds.experiments({"u": 0}, dt=1, duration=150)["prbs"]["u"].to_numpy()[1::10]
    assert [prbs @ np.roll(prbs, lag) for lag in range(15)] == [15] + [-1] * 14


@pytest.mark.parametrize("dt", [0, 0.1])
def test_matrices_give_outputs_that_share_their_states(dt):
    random = np.random.default_rng(0)
    rates = np.r_[1, 3, 9, np.geomspace(30, 300, 20)]
    sizes = np.r_[1, 1, 1, np.full(20, 1e-3)]
    system = control.ss(np.diag(-rates), random.normal(size=(23, 2)) * sizes[:, None], random.normal(size=(3, 23)), 0)
    system = control.c2d(system, dt) if dt else system
    model = ds.reduce(system).best
    exported = model.to_control()
    assert (exported.nstates, exported.dt) == (3, dt)
    inputs = pd.DataFrame(random.normal(size=(100, 2)), np.arange(100) / 10, list(model.inputs))
    np.testing.assert_allclose(model.simulate(inputs), ds.Simulator(exported).simulate(inputs), atol=1e-9)
    np.testing.assert_allclose(model.simulate(inputs), ds.Simulator(system).simulate(inputs), atol=1e-3)


def test_errors_from_matrices_match_the_h2_norm():
    system = control.ss(control.tf([1, 4], np.poly([-1, -2, -5 + 3j, -5 - 3j]).real))
    ranking = ds.reduce(system, order=2)
    assert ranking.table.loc[0, "h2"] == pytest.approx(systems.h2_error(system, control.ss(ranking.best.to_control())))
    assert ranking.best.r2["y[0]"] > 0.99


@pytest.mark.parametrize(
    ("system", "keywords", "message"),
    [
        (lambda record: record["u"], {"inputs": "u", "outputs": "y"}, "Give `dt`"),
        (lake(), {"continuous": False}, "Give `dt`"),
        (lake(), {"dt": 1, "max_runs": 3}, "must be at least 4"),
        (lake(), {"dt": -1}, "positive"),
        (lake(), {"dt": 1, "baseline": {"laod": 1}}, "Did you mean 'load'"),
        (lambda record: record, {"dt": 1}, "Name the function's"),
        (lambda record: 0 * record["u"], {"dt": 1, "inputs": ["u"], "outputs": ["y"]}, "does not respond"),
        (ds.Model({"x": "-x"}), {"dt": 1}, "no input to change"),
        (control.tf(1, [1, -0.1]), {"dt": 1}, "unstable at this baseline"),
        ([np.eye(2), np.eye(2)], {}, "matrices A, B, C"),
    ],
)
def test_bad_requests_get_a_reason(system, keywords, message):
    with pytest.raises((ValueError, ds.FitError), match=message):
        ds.reduce(system, **keywords)
