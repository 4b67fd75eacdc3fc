"""A seeded slice of the hostile grid in benchmarks/."""

import convergence
import numpy as np
import pytest
import solver_speed

import hdattention as hd
from hdattention.theory.caveats import JUMP_LIMIT


def sample(name, count):
    problems = convergence.grid(name)
    return [problems[i] for i in np.random.default_rng(0).choice(len(problems), count, False)]


def check(row):
    assert all(np.isfinite(value) for value in row.values() if isinstance(value, float))
    assert (row["jump_share"] > JUMP_LIMIT) == ("jumps" in row["caveat_kinds"])
    if row["model"] == "untied":
        assert row["residual"] <= 1e-4
    else:  # among jumps, what one node can move
        assert row["residual"] <= (1e-3 if row["jump_share"] > 0 else 1e-6)


@pytest.mark.parametrize(("name", "count"), {"2": 80, "3": 6, "5": 1}.items())
def test_the_papers_problems_converge(name, count):
    """Very few of the 2,448 raise, so a sample of this size should have none."""
    rows = [convergence.attempt(problem) for problem in sample(name, count)]
    assert [row["error"] for row in rows] == [None] * count
    for row in rows:
        check(row)


@pytest.mark.parametrize("name", convergence.EXTENSIONS)
def test_an_extension_converges(name):
    rows = [convergence.attempt(problem) for problem in sample(name, 2 if name == "untied" else 8)]
    assert [row["error"] for row in rows] == [None] * len(rows)
    for row in rows:
        check(row)


def test_a_stall_beside_a_branch_that_has_ended_is_no_solution():
    """The equations nearly have a root with q = 13 here. The only real one is far away."""
    problem = hd.Problem(hd.MarchenkoPastur(0.2), 1.0, 10**-4.5, 2, beta=0.5, target_beta=2)
    row = convergence.attempt(problem)
    assert row["error"] or (row["q"] > 1000 and "jumps" in row["caveat_kinds"])


def test_the_monte_carlo_baseline_agrees_with_the_solver():
    solution = hd.solve(solver_speed.PROBLEM.replace(alpha=1))
    q_hat, m_hat, sigma_hat = solver_speed.monte_carlo_iteration(solution, samples=500)
    assert [q_hat**0.5 / m_hat, m_hat / sigma_hat] == pytest.approx(
        [solution.delta, solution.eta], rel=0.15
    )
