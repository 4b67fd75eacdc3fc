import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdattention import InputError, pretrained
from hdattention.pretrained import Head, statistics
from hdattention.pretrained.figures import LABELS as STATISTICS
from hdattention.pretrained.statistics import gaussian_null, metric_null

D, P = 64, 16


def measure(head):
    return statistics.measure(head, gaussian_null(*head.query.shape))


def gaussian(seed, d=D, p=P):
    return Head(*np.random.default_rng(seed).standard_normal((2, d, p)))


def with_spectrum(values):
    """A balanced head with these singular values."""
    left, right = (np.linalg.qr(w)[0] for w in (gaussian(0).query, gaussian(0).key))
    return Head(left * np.sqrt(values), right * np.sqrt(values))


@pytest.mark.parametrize(("d", "p"), [(D, P), (12, 4), (3, 5), (4, 1)])
def test_statistics_match_the_full_matrix(d, p):
    head = gaussian(1, d, p)
    m, row = head.query_key, measure(head)
    s = np.linalg.svdvals(m)[:p]
    np.testing.assert_allclose(head.singular_values, s)
    assert row["symmetric_share"] == pytest.approx(np.sum((m + m.T) ** 2) / 4 / np.sum(m**2))
    assert row["stable_rank"] == pytest.approx(np.sum(m**2) / np.linalg.norm(m, 2) ** 2)
    assert row["tying"] == pytest.approx(np.trace(m) / np.linalg.norm(m, "nuc"))


def test_a_known_spectrum():
    row = measure(with_spectrum(np.array([8.0, 8] + [2] * 8 + [0] * 6)))
    assert (row["outliers"], row["outliers_by_median"], row["rank"]) == (2, 2, 10)
    assert (row["gap"], row["tail"], row["balance"]) == pytest.approx((4, 4, 1))
    assert (row["stable_rank"], row["entropy_rank"]) == pytest.approx((2.5, 8))


def test_tying_tells_tied_from_merely_symmetric():
    w = gaussian(2).query
    for signs, tying in [(1, 1), (-1, -1)]:
        row = measure(Head(w, signs * w))
        assert (row["symmetric_share"], row["tying"]) == pytest.approx((1, tying))


def test_a_large_outlier_hides_a_small_one_from_the_variance_matched_edge_only():
    small = measure(with_spectrum(np.array([3.0] + [1] * 15)))
    both = measure(with_spectrum(np.array([100.0, 3] + [1] * 14)))
    assert (small["outliers"], both["outliers"], both["outliers_by_median"]) == (1, 1, 2)


@pytest.mark.parametrize(("d", "p"), [(D, P), (3, 5)])
def test_the_null_is_what_gaussian_factors_give(d, p):
    heads = [gaussian(seed, d, p) for seed in range(600)]
    table = pd.DataFrame([measure(Head(3 * head.query, head.key / 2)) for head in heads])
    for name in STATISTICS:
        # Both means are sampled, so their difference has about 1.5 standard errors of noise.
        error = max(table[name].sem(), 0.004 if "outliers" in name else 0)
        assert abs(table[name].mean() - table[f"{name}_null"].mean()) <= 5 * error, name


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(1e-6, 1e6), st.floats(0, 2))
def test_only_balance_sees_a_rescaling_and_all_stay_in_range(seed, factor, decay):
    base = gaussian(seed)
    head = Head(base.query * np.arange(1.0, P + 1) ** -decay, base.key)
    row, scaled = measure(head), measure(Head(head.query * factor, head.key))
    for name in set(STATISTICS) - {"balance"}:
        assert scaled[name] == pytest.approx(row[name])
    assert 1 <= row["stable_rank"] <= row["entropy_rank"] <= P
    assert 0 < scaled["balance"] <= 1
    assert row["outliers"] == np.sum(head.singular_values > gaussian_null(D, P).edge(head))


@pytest.mark.filterwarnings("error")
def test_degenerate_heads_give_counts_and_no_invented_ratios():
    dead = measure(Head(np.zeros((D, P)), np.zeros((D, P))))
    assert dead["rank"] == dead["outliers"] == dead["outliers_by_median"] == 0
    assert np.isnan([dead[name] for name in ("tail", "gap", "stable_rank", "balance")]).all()
    single = measure(Head(np.ones((D, P)), np.ones((D, P))))
    assert single["rank"] == single["outliers_by_median"] == 1
    assert np.isnan(single["tail"])


def test_an_untrained_model_lies_in_its_null_band(tiny):
    spectra = pretrained.read(tiny).spectra()
    assert len(spectra) == 12 * P
    assert spectra.singular_value.between(spectra.null_low, spectra.null_high).mean() > 0.9
    assert (spectra.null_high / spectra.null_low).max() < 2.5


@pytest.mark.parametrize("least", [1e-1, 1e-3, 1e-6, 1e-10])
def test_small_singular_values_keep_their_digits(least):
    values, mixing = np.geomspace(1, least, P), np.linalg.qr(gaussian(3).key[:P])[0]
    plain = with_spectrum(np.ones(P))
    head = Head(plain.query * values @ mixing, plain.key @ mixing)
    np.testing.assert_allclose(head.singular_values, values, rtol=1e-9, atol=1e-15)


def test_the_null_of_a_metric_is_what_gaussian_factors_give_through_it():
    mixing = np.random.default_rng(0).standard_normal((D, D)) / np.arange(1, D + 1)
    null = metric_null(np.linalg.eigvalsh(mixing.T @ mixing), P)
    heads = [Head(mixing @ head.query, mixing @ head.key) for head in map(gaussian, range(100))]
    table = pd.DataFrame([statistics.measure(head, null) for head in heads])
    for name in ("tail", "stable_rank", "entropy_rank", "gap", "symmetric_share"):
        assert abs(table[name].mean() - null.means[name]) <= 5 * table[name].sem(), name
    assert null.means["tail"] > 5 * gaussian_null(D, P).means["tail"]
    assert table.outliers_by_median.mean() < 0.1


def test_a_head_becomes_a_target_of_unit_variance():
    target = with_spectrum(np.array([4.0, 3] + [0] * 14)).target()
    assert (target.d, np.count_nonzero(target.values)) == (D, 2)
    assert target.second_moment == pytest.approx(1)
    np.testing.assert_allclose(target.values[:2], np.array([4, 3]) * 8 / 5)
    assert gaussian(0, 3, 5).target().d == 3
    with pytest.raises(InputError, match="product is zero"):
        Head(np.zeros((D, P)), np.ones((D, P))).target()
