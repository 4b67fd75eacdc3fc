"""A seeded slice of the hostile grid in benchmarks/."""

import convergence
import numpy as np
import pytest
import solver_speed

import hdattention as hd


def sample(tokens, count):
    problems = convergence.grid(tokens)
    return [problems[i] for i in np.random.default_rng(0).choice(len(problems), count, False)]


@pytest.mark.parametrize("problem", [*sample(2, 80), *sample(3, 6), *sample(5, 1)])
def test_a_point_converges_or_says_why_not(problem):
    row = convergence.attempt(problem)
    if row["error"]:
        assert convergence.is_among_jumps(problem)
        return
    assert all(np.isfinite(value) for value in row.values() if isinstance(value, float))
    if row["jump_share"] > 0.01:
        assert row["residual"] <= 1e-4 and "jump share" in row["caveats"]
    else:
        assert row["residual"] <= 1e-6


def test_the_monte_carlo_baseline_agrees_with_the_solver():
    solution = hd.solve(solver_speed.PROBLEM.replace(alpha=1))
    q_hat, m_hat, sigma_hat = solver_speed.monte_carlo_iteration(solution, samples=500)
    assert [q_hat**0.5 / m_hat, m_hat / sigma_hat] == pytest.approx(
        [solution.delta, solution.eta], rel=0.15
    )
