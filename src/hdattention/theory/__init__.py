"""State evolution: the test error and the weights of a trained head, as d → ∞.

**Start with `equations.py`.** It has the six equations of the chapter "Exact learning curves".

The words:

| word | meaning |
|---|---|
| overlaps, response | m, q and Σ: all that one sample knows of the trained matrix Ŝ |
| hats | m̂, q̂ and Σ̂: all that the matrix knows of the samples |
| channel | the half that looks at one sample, from (m, q, Σ) to the hats |
| prior | the half that looks at the matrix, from the hats to (m, q, Σ) |
| exact prior | one for which Ŝ has a formula, such as η ReLU(S0 + δZ − ε) |
| sampled prior | for any other student: Ŝ is found by training against a few noisy matrices |
| readout | a sample's loss ℓ(h), as a function of its scores h |
| nodes, rule, level | the fixed points of a Gaussian average; a set of them; how fine it is |
| jump | where a sample's minimum h* vanishes, and it falls to another |
| residual | the largest relative change that going once round the equations makes |
| zero phase | where the weight decay is so large that Ŝ = 0 |
| modes apart | the target's strongest directions, whose scores are not taken to be Gaussian |

The way through, for `solve(problem)`:

1. `scope.py` refuses what has no theory, and chooses the prior.
2. `solver.py` hands the problem to `exact/solver.py`, or to `sampled/solver.py`.
3. `exact/iteration.py` goes once round: `exact/tied.py` gives m, q and Σ from the integrals of
   `convolution/`, and `channel/gaussian.py` the hats from the minima of `channel/proximal.py`.
4. `roots.py` finds where nothing changes, from a start that `exact/continuation.py` gives.
5. `exact/solver.py` reads off the test error, E ℓ(z), by `channel/averages.py`.
6. `solution.py` is the result, and `caveats.py` the reasons to doubt it.

Beside that path, each of these answers one further question:

| file | what |
|---|---|
| `spectrum.py`, `decomposition.py` | the eigenvalues of Ŝ, and the error that each part causes |
| `searches.py`, `samples.py` | the best λ or width; the α that a test error takes |
| `thresholds.py`, `bayes.py` | λ → 0; the best that any estimator can do |
| `evolution.py`, `flow.py` | the steps of message passing; those of gradient descent |

Nothing here imports `training`, so that agreement with it is evidence.
"""
