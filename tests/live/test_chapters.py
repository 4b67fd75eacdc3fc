import json

import matplotlib.pyplot as plt
import numpy as np
import pytest

import hdattention as hd
from hdattention import live
from hdattention_book.page import json_block

ALPHAS = [0.3, 1.0]
PROBLEM = hd.Problem(hd.PowerLaw(1, 12), alpha=1, weight_decay=0.3, noise=0.5)


@pytest.fixture(scope="module")
def results():
    solutions = [hd.solve(PROBLEM.replace(alpha=alpha), modes=0) for alpha in ALPHAS]
    yield solutions, hd.sweep(PROBLEM, alpha=ALPHAS, seeds=2, workers=1)
    plt.close("all")


def test_the_bars_and_the_atom_hold_every_trained_value(results):
    solutions, runs = results
    _, data = live.histograms(solutions[::-1], runs, alpha=0.9)
    assert (data["controls"][0]["values"], data["controls"][0]["start"]) == (ALPHAS, 1)
    trained = runs.groupby("alpha")[["rank", "test_error"]].mean()
    for row, solution, rank in zip(data["rows"], solutions, trained["rank"], strict=True):
        assert row["delta"] == pytest.approx(solution.delta, rel=1e-5)
        assert (sum(row["bars"]), row["zeros"]) == pytest.approx((rank, 1 - rank), abs=1e-5)
    means = [point["mean"] for point in data["panels"][1]["trained"]]
    assert means == pytest.approx(list(trained["test_error"]))


def test_a_learned_mode_is_marked_above_the_cut_and_the_bulk(results):
    solutions, runs = results
    _, data = live.emergence(solutions, runs, alpha=1)
    assert data["controls"][0]["values"] == [43, 144]
    for row, solution in zip(data["rows"], solutions, strict=True):
        s, delta = PROBLEM.target.values, solution.delta
        places = (s + delta**2 / s)[s > delta]
        places = places[places > solution.epsilon]
        assert row["count"] == len(places) > 0
        assert row["modes"] == pytest.approx(places, rel=1e-5)


def test_results_that_do_not_belong_together_are_refused(results):
    solutions, runs = results
    with pytest.raises(hd.InputError, match="same values of alpha"):
        live.histograms(solutions[:1], runs, alpha=1)
    with pytest.raises(hd.InputError, match="tied student"):
        live.emergence([hd.solve(PROBLEM.replace(model="direct"), modes=0)], runs, alpha=1)


def test_embedded_text_cannot_end_its_script():
    data = {"caveats": "</script><b>", "error": np.float64(0.5)}
    text = json_block("live-data", "name", data)
    assert json.loads(text.split(">", 1)[1].split("</script>")[0]) == data
