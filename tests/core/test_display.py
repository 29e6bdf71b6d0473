import io

import pandas as pd
from matplotlib import mathtext

import dynsift as ds

HOSTILE = "<img src=x onerror=alert(1)> $\\href{a}{b}$ [x](y) | \x1b[2J"


def test_a_model_reads_as_it_was_written(logistic_fit):
    assert "dN/dt = r*N*(1 - N/K)" in str(logistic_fit)
    assert "std. error" in str(logistic_fit)
    assert r"\frac{d\,N}{dt} &= r\,N\,\left(1 - \frac{N}{K}\right)" in logistic_fit._repr_markdown_()


def test_latex_is_well_formed():
    model = ds.Model({"S": "-beta*S*I**p_1/(1 + abs(S)) + 2e-7*sqrt(S)*-exp(-(S - 1)**2)*3 - min(S, log10(pi))"})
    body = model.to_latex().removeprefix(r"\begin{aligned}").removesuffix(r"\end{aligned}").replace("&", "")
    assert r"\beta" in body
    assert mathtext.MathTextParser("path").parse(f"${body}$").width > 0


def test_users_names_stay_text(logistic_record):
    ranking = ds.discover(logistic_record.rename(columns={"N": HOSTILE}), "population")
    page = ranking._repr_markdown_()
    assert not any(active in page for active in ("<img", "\\href", "[x]"))
    assert "\x1b" not in str(ranking)
    ranking.best.plot().savefig(io.BytesIO())


def test_the_plot_shows_fit_residuals_hidden_states_and_drivers():
    record = pd.DataFrame({"y": [1, 2, 2.5, 2.8], "u": [1, 2, 1, 2]}, pd.date_range("2020-01-01", periods=4))
    model = ds.Model({"x": "u - x", "y": "x - y"}, hidden=["x"], initial={"x": 1})
    panels = [panel for panel in model.plot(record).axes if panel.get_visible()]
    assert [panel.get_ylabel() for panel in panels] == ["y", "observed - model", "x (not observed)", "u"]
    assert panels[1].lines[0].get_ydata().tolist() == (record["y"] - model.simulate(record)["y"]).tolist()


def test_rankings_and_bands_plot(growth_ranking):
    candidates = growth_ranking.plot().axes[0].lines[0]
    assert candidates.get_ydata().tolist() == growth_ranking.table["error"].tolist()
    assert len(growth_ranking.best.bands(size=50).plot().axes[0].collections) == 2
