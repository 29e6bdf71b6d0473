import numpy as np
import pandas as pd
import pysindy
import pytest
from sklearn.base import clone

import dynsift as ds

TIMES = np.linspace(0, 40, 1200)


@pytest.fixture(scope="module")
def grazing(planted):
    def rates(t, x):
        eaten = x[0] * x[1] / (2 + x[0])
        return [x[0] * (1 - x[0] / 10) - eaten, 0.5 * eaten - 0.3 * x[1]]

    return planted(rates, {"N": 5, "P": 1}, TIMES)


def fitted(library, record, **options):
    sindy = pysindy.SINDy(pysindy.STLSQ(0.02, alpha=1e-8), library)
    return sindy.fit(record.to_numpy(), t=TIMES, feature_names=list(record), **options)


def test_sindy_finds_our_processes_and_we_refit_them(grazing, tmp_path):
    library = clone(ds.SindyLibrary("population", ["growth.logistic", "predation.holling_2"], {"h": [2, 9]}))
    model = ds.fit(fitted(library, grazing), grazing)
    assert model.structure.lines == ["dN/dt = c1*N + c2*N**2 + c3*N*P/(2 + N)", "dP/dt = c4*P + c5*N*P/(2 + N)"]
    assert list(model.parameters.values()) == pytest.approx([1, -0.1, -1, -0.3, 0.5], rel=1e-6)
    ds.save(model, tmp_path / "model.json")
    assert ds.load(tmp_path / "model.json").equations == model.equations


@pytest.mark.parametrize("name", sorted(set(ds.libraries()["library"])))
def test_every_library_gives_finite_features_of_several_trajectories(grazing, name):
    runs = [grazing.to_numpy()[:50], grazing.to_numpy()[50:80]]
    library = ds.SindyLibrary(name).fit(runs)
    names = library.get_feature_names()
    assert len(set(names)) == len(names)
    assert [features.shape for features in library.transform(runs)] == [(50, len(names)), (30, len(names))]
    assert np.isfinite(library.transform(runs[0])).all()


@pytest.mark.parametrize(
    "library",
    [
        pysindy.PolynomialLibrary(3),
        pysindy.PolynomialLibrary(1) + pysindy.FourierLibrary(2),
        pysindy.PolynomialLibrary(1) * pysindy.CustomLibrary([lambda x: np.exp(-x)], [lambda x: f"exp(-{x})"]),
    ],
)
def test_a_sindy_model_keeps_its_right_hand_side_and_its_controls(grazing, library):
    control = np.sin(TIMES)[:, None]
    sindy = pysindy.SINDy(pysindy.STLSQ(0.0), library)
    sindy.fit(grazing.to_numpy(), t=TIMES, u=control, feature_names=["N", "c1", "rain"])
    model = ds.from_sindy(sindy)
    assert (model.states, model.inputs) == (("N", "c1"), ("rain",))
    theirs = sindy.predict(np.array([[3.0, 2.0]]), u=np.array([[0.4]]))
    assert model.to_control().dynamics(0, [3, 2], [0.4]) == pytest.approx(np.ravel(theirs), rel=1e-8)


def test_a_discrete_sindy_model_is_a_difference_equation():
    values = [0.2]
    for _ in range(99):
        values.append(3.7 * values[-1] * (1 - values[-1]))
    model = ds.from_sindy(pysindy.DiscreteSINDy().fit(np.array(values)[:, None], t=1))
    assert model.simulate(pd.DataFrame(index=range(8)), {"x0": 0.2})["x0"].tolist() == pytest.approx(values[:8])


@pytest.mark.parametrize(("names", "message"), [(None, "is not a formula"), ([lambda x: x], "values that its name")])
def test_a_feature_that_cannot_be_read_is_named(grazing, names, message):
    with pytest.raises(ValueError, match=message):
        ds.from_sindy(fitted(pysindy.CustomLibrary([lambda x: np.log(x)], names), grazing))


def test_a_model_that_was_not_fitted_is_refused():
    with pytest.raises(TypeError, match="has been fitted"):
        ds.from_sindy(pysindy.SINDy())
