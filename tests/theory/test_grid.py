"""A seeded slice of the hostile grid in benchmarks/."""

import convergence
import numpy as np
import pytest
import solver_speed

import hdattention as hd


def sample(name, count):
    problems = convergence.grid(name)
    return [problems[i] for i in np.random.default_rng(0).choice(len(problems), count, False)]


def check(row):
    assert all(np.isfinite(value) for value in row.values() if isinstance(value, float))
    among_jumps = row["jump_share"] > 0.01
    assert among_jumps == ("jumps" in row["caveat_kinds"])
    assert row["residual"] <= (1e-4 if among_jumps or row["model"] == "untied" else 1e-6)


@pytest.mark.parametrize(("name", "count"), {"2": 80, "3": 6, "5": 1}.items())
def test_the_papers_problems_converge(name, count):
    """Five of the 2,448 raise, so a sample of this size should have none."""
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


def test_a_branch_that_ends_before_any_jump_raises():
    """Not every failure lies in the jump region."""
    problem = hd.Problem(hd.MarchenkoPastur(0.2), 1.0, 10**-4.5, 2, beta=0.5, target_beta=2)
    assert convergence.attempt(problem)["error"] and not convergence.is_among_jumps(problem)


def test_the_monte_carlo_baseline_agrees_with_the_solver():
    solution = hd.solve(solver_speed.PROBLEM.replace(alpha=1))
    q_hat, m_hat, sigma_hat = solver_speed.monte_carlo_iteration(solution, samples=500)
    assert [q_hat**0.5 / m_hat, m_hat / sigma_hat] == pytest.approx(
        [solution.delta, solution.eta], rel=0.15
    )
