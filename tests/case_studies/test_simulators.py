import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import ndimage

import dynsift as ds
from dynsift import case_studies as cases


def steps(count, **drivers):
    return pd.DataFrame(drivers, range(count))


@pytest.mark.parametrize("model", [cases.box_diffusion(), cases.box_diffusion(True), cases.land_and_ocean()])
def test_carbon_is_steady_and_then_conserved(model):
    run = model.simulate(steps(101, emissions=np.r_[[0.0] * 50, [10.0] * 51]))
    assert run["co2"].loc[:50].to_numpy() == approx(run["co2"][0], rel=1e-6)
    boxes = run[[state for state in model.initial if state != "warming"]].sum(axis=1)
    assert boxes[100] - boxes[0] == approx(500, rel=1e-5)


def test_bands_vanish_without_sharing():
    def likeness_along_contour(sharing):
        cover = cases.banded_vegetation(sharing=sharing).grids(steps(101, rain=1.0))["cover"][-20:]
        return np.corrcoef(cover.ravel(), np.roll(cover, 3, axis=2).ravel())[0, 1]

    assert likeness_along_contour(True) > 0.1 > 0.05 > likeness_along_contour(False)


def test_sand_is_conserved_and_ample_sand_makes_ridges_across_the_wind():
    heights = cases.dunes(64).grids(steps(150))["height"]
    assert (heights.sum(axis=(1, 2)) == 15 * 64**2).all()
    assert heights.min() >= 0
    assert np.abs(np.diff(heights[-1], axis=1)).mean() > np.abs(np.diff(heights[-1], axis=0)).mean()
    assert (heights[-1].max(axis=1) > 18).all()


def test_scarce_sand_makes_separate_dunes_with_horns_downwind():
    height = cases.dunes(256).grids(steps(250), {"depth": 1.5})["height"][-1]
    labels, count = ndimage.label(height > 2)
    shapes = [np.nonzero(labels == k + 1) for k in range(count)]
    bends = [np.polyfit(across, along, 2)[0] for across, along in shapes if len(across) > 100]
    assert (height == 0).mean() > 0.5
    assert len(bends) > 5
    assert np.median(bends) > 0.03


def test_the_blinker_blinks():
    pattern = np.zeros((5, 5), bool)
    pattern[2, 1:4] = True
    assert np.array_equal(cases.life(pattern=pattern).grids(steps(3))["alive"], [pattern, pattern.T, pattern])


def test_an_epidemic_loses_nobody():
    run = cases.epidemic().simulate(steps(40), seed=0)
    assert (run.sum(axis=1) == 2000).all()
    assert run["immune"].is_monotonic_increasing


@pytest.mark.parametrize("name", ["banded_vegetation", "dunes", "life", "epidemic", "flock", "households"])
def test_a_seed_repeats_a_run(name):
    simulator, record = getattr(cases, name)(), steps(8, rain=1.0, harvest=1.0)
    first, again, other = (simulator.simulate(record, seed=seed) for seed in (1, 1, 2))
    assert isinstance(simulator, ds.Simulator)
    assert first.equals(again)
    assert not first.equals(other)
