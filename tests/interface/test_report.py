import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import recursive

import dynsift as ds
from dynsift.case_studies import cascade

HOSTILE = '<script>alert(1)</script>"><img src=x onerror=alert(2)> $\\frac$'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture
def written(tmp_path):
    return lambda result, **options: ds.report(result, tmp_path / "report.html", **options).read_text("utf-8")


def test_a_rankings_report_has_every_section(written, logistic_record):
    early, late = ds.split(logistic_record)
    text = written(ds.discover(early, "population", seed=7), record=late)
    assert re.findall("<h2>(.*?)</h2>", text) == [
        "Data", "Equations", "Ranking", "Fit and residuals", "Test", "Uncertainty", "Validity", "Class", "To reproduce"
    ]  # fmt: skip
    assert "Not shown" not in text and "process-based" in text
    assert re.search(rf"dynsift\s+{ds.__version__}\s+seed\s+7", Page(text).text)
    assert not plt.get_fignums()


def test_users_text_stays_text_and_nothing_is_fetched(written, logistic_record):
    record = logistic_record.rename(columns={"N": HOSTILE}).rename_axis(HOSTILE + "t")
    page = Page(written(ds.discover(record, "population"), record=record * 1.01, title=HOSTILE, command=HOSTILE))
    assert {tag for tag, _ in page.tags}.isdisjoint({"script", "link", "iframe", "object"})
    for _, attributes in page.tags:
        assert not any(name.startswith("on") for name in attributes)
        assert attributes.get("src", "data:").startswith("data:") and attributes.get("href", "#").startswith("#")
    assert page.text.count(HOSTILE) > 3


@pytest.mark.parametrize(
    "formula",
    [
        "min(x, 1e-7) - max(x, k)",
        "abs(x)*sqrt(x)/pi",
        "log10(x) + tanh(-x)**k",
        "lag(x*k, 2) - exp(cos(x))",
        "k*`\u03bc \u6c34`",
    ],
)
def test_every_function_is_typeset(written, formula):
    text = written(ds.Model({"x": formula}, parameters={"k": 1} if "k" in formula else {}))
    assert ("<pre>" if "\u6c34" in formula else "image/svg+xml") in text


def test_every_kind_of_result(written):
    record = recursive.store(0, recursive.sigmoid, 200)
    model = ds.identify(record, output="y", inputs="u", order=(1, 1, 1)).best
    matrix = ds.reduce((np.diag([-1.0, -2]), np.ones((2, 1)), np.eye(2)), order=2)
    for result in (model, matrix, ds.track(record, output="y"), ds.TransferFunction([1], [1, -0.5])):
        text = written(result)
        assert "Not shown" not in text and "Skidmore" in text
    assert written(model).count("image/png") == 5
    parts = [
        ds.forecast(model),
        ds.pip_control(model),
        ds.ensemble(model, size=50),
        model.bands(size=50),
        ds.tipping(model),
    ]
    text = written(
        {
            "Uses": parts,
            "Notes": ["Plain text.", pd.DataFrame({"a": range(999)}), model.plot()],
            "Reduced": ds.reduce(cascade()),
        }
    )
    assert text.count("image/png") == 7 and "The first 200 of 999 rows" in text


def test_reports_in_threads_are_identical_and_do_not_use_pyplot(tmp_path, logistic_fit, monkeypatch):
    figure = plt.figure(figsize=(1, 1))
    monkeypatch.setattr(plt, "figure", None)
    sections = {"Model": logistic_fit, "Figure": figure}
    with ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(lambda index: ds.report(sections, tmp_path / f"{index}.html"), range(3)))
    # An SVG image holds the time at which it was made.
    assert len({re.sub(r'svg\+xml;[^"]*', "", path.read_text("utf-8")) for path in paths}) == 1
    assert plt.get_fignums() == [figure.number]


def test_a_report_never_replaces_a_data_file(tmp_path, logistic_fit):
    with pytest.raises(ValueError, match="must end in"):
        ds.report(logistic_fit, tmp_path / "counts.csv")


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_chromium_shows_every_image(tmp_path, logistic_fit):
    """The probe is added to a copy, since a report's own policy forbids scripts."""
    text = ds.report(logistic_fit, tmp_path / "report.html", title=HOSTILE).read_text("utf-8")
    probe = """<script>onload = () => document.body.dataset.found = [
        [...document.images].filter(image => image.naturalWidth > 20).length,
        document.scripts.length, document.documentElement.scrollWidth <= innerWidth]</script>"""
    (tmp_path / "probe.html").write_text(re.sub("<meta http-equiv[^>]*>", "", text) + probe, "utf-8")
    options = "--headless --no-sandbox --disable-gpu --no-first-run"
    options += " --disable-background-networking --disable-component-update --disable-sync"
    command = [
        "chromium",
        *options.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "probe.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f'data-found="{text.count("<img ")},1,true"' in shown
