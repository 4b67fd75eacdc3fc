"""The priors that have a closed form, Ŝ = η f(S0 + δZ), and the solver for them.

| file | its job |
|---|---|
| `learned.py` | the record of one Ŝ |
| `prior.py` | what every prior does: from the hats to Ŝ |
| `tied.py`, `direct.py` | the paper's two students; `ridgeless.py` is the limit λ → 0 |
| `modes.py`, `tokens.py` | a tied student on a target with strong modes, or on other tokens |
| `channel_side.py` | the channel that goes with a prior |
| `iteration.py` | once round the six equations, and a root finder on that |
| `continuation.py` | where to start it |
| `accuracy.py` | the error that the nodes leave |
| `solver.py` | all of it, from a problem to its `Solution` |
"""
