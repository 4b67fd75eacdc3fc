import numpy as np
from matplotlib.figure import Figure

import hdattention as hd
from hdattention.study import Study

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.1, noise=0.5)


def test_each_point_meets_its_own_theory(monkeypatch):
    monkeypatch.setenv("HDATTENTION_WORKERS", "1")
    targets = [PROBLEM.replace(target=hd.Eigenvalues([s] + [0] * 5)) for s in (2, 3)]
    cases = {"plain": PROBLEM, "spikes": targets}
    study = Study(cases, 6, 2, alpha=[1, 4], line=3, modes=0, tol=[0.1, 0.01])
    assert (len(study.theory), len(study.runs), len(study.gaps())) == (9, 24, 12)

    most = 4  # noqa: F841  the query names it
    part = study.where("case == 'plain' and alpha == @most")
    gap = part.gaps().set_index("tol").loc[0.1, "gap"]
    problem = PROBLEM.replace(alpha=4)
    errors = [hd.simulate(problem, 6, seed, tol=0.1).test_error for seed in range(2)]
    assert np.isclose(gap, np.mean(errors) / hd.solve(problem).test_error - 1, atol=1e-3)

    study.where("case == 'plain'").draw(ax := Figure().add_subplot())
    assert [list(line.get_xdata()) for line in ax.lines[:2]] == [[1, 2, 4], [1, 4]]


def test_modes_go_to_the_theory_alone(monkeypatch):
    monkeypatch.setenv("HDATTENTION_WORKERS", "1")
    problem = PROBLEM.replace(target=hd.Eigenvalues([6] + [0.5] * 7))
    for modes in (0, 1):
        (gap,) = Study(problem, 8, modes=modes, tol=0.1).gaps().itertuples()
        assert np.isclose(gap.theory, hd.solve(problem, modes=modes).test_error)
