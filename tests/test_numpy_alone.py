"""The paper's path with nothing but NumPy, as in a browser, against a full install."""

import json
import subprocess
import sys

import pytest

ABSENT = "scipy numba pandas psutil threadpoolctl joblib tqdm"
PROGRAM = """
import hdattention as hd

base = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
found = []
for changes in [
    {},
    {"model": "direct"},
    {"width": 0.25},
    {"alpha": 0.22, "weight_decay": 1e-3},
    {"alpha": 0.1, "weight_decay": 0},
    {"target": hd.PowerLaw(1, 12), "weight_decay": 0.1},
    {"target": hd.Eigenvalues([3, 2, 1] + [0] * 9), "width": 2},
]:
    problem = base.replace(**changes)
    solution = hd.solve(problem, modes=0)
    law = hd.learned_spectrum(solution)
    theory = [solution.test_error, solution.q, law.cdf(1.0), law.pdf(1.0), law.support[-1][1]]
    trained = hd.simulate(problem, 12, tol=1e-4).train_loss if problem.weight_decay else 0
    found.append([theory, trained])
"""
REPORT = """
try:
    hd.solve(base.replace(tokens=3))
except ImportError as error:
    print(json.dumps([found, str(error)]))
"""


def test_the_same_numbers_come_without_the_other_packages_and_the_rest_names_what_it_needs():
    hide = f"import json, sys; sys.modules.update(dict.fromkeys({ABSENT.split()}))"
    command = [sys.executable, "-c", hide + PROGRAM + REPORT]
    alone, refusal = json.loads(subprocess.check_output(command))
    full = {}
    exec(PROGRAM, full)
    for (theory, trained), (expected, expected_loss) in zip(alone, full["found"], strict=True):
        assert theory == pytest.approx(expected, rel=1e-5)
        assert trained == pytest.approx(expected_loss, rel=1e-4)
    assert "scipy" in refusal
