import pytest

import dynsift as ds


def test_a_ranking_is_a_sequence_in_the_order_of_its_table(growth_ranking):
    assert growth_ranking.best is growth_ranking[0]
    assert [model.fit.bic for model in growth_ranking] == pytest.approx(growth_ranking.table["bic"].tolist())
    assert growth_ranking.table["bic"].is_monotonic_increasing
    assert list(growth_ranking[1:3]) == [growth_ranking[1], growth_ranking[2]]
    assert "* lowest BIC, of 5 models" in str(growth_ranking)


def test_select_by_test_mask_or_rank(growth_ranking):
    three = growth_ranking.select(lambda model: len(model.parameters) == 3)
    assert len(three) == 2
    assert list(three) == list(growth_ranking.select(growth_ranking.table["parameters"] == 3))
    assert list(growth_ranking.select([3, 1])) == [growth_ranking[1], growth_ranking[3]]
    with pytest.raises(ds.FitError, match="no models"):
        _ = growth_ranking.select(lambda model: False).best
    with pytest.raises(TypeError, match="not text"):
        growth_ranking.select("bic < 3")


def test_nothing_of_its_size_or_smaller_beats_a_model_on_the_front(growth_ranking):
    table = growth_ranking.table
    for row in table.itertuples():
        beaten = ((table["parameters"] <= row.parameters) & (table["error"] < row.error)).any()
        assert row.front == (not beaten)
    assert len(growth_ranking.front) == table["front"].sum()


@pytest.mark.parametrize("index", [slice(None, None, -1), slice(3, 0, -2), slice(1, None, 2), slice(-2, None)])
def test_a_slice_matches_that_of_a_list_and_keeps_its_best_model(growth_ranking, index, tmp_path):
    sliced, expected = growth_ranking[index], list(growth_ranking)[index]
    assert list(sliced) == expected
    assert list(sliced[::-1]) == expected[::-1]
    assert sliced.best is sliced[::-1].best is min(expected, key=lambda model: model.fit.bic)
    assert f"*{expected.index(sliced.best)} " in str(sliced)
    ds.save(sliced, tmp_path / "ranking.json")
    assert ds.load(tmp_path / "ranking.json").best.forms == sliced.best.forms
