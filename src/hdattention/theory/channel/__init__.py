"""The channel: what the matrix does to one sample, and the averages of that over samples.

| file | its job |
|---|---|
| `patterns.py` | the coordinates h of a sample's scores |
| `plain.py` | the loss ℓ(h) and its derivatives, in NumPy |
| `proximal.py` | h* = argmin ‖h − z‖²/(2Σ) + ℓ(h), by a descent from the label |
| `nodes.py` | the fixed points at which Gaussian averages are taken |
| `averages.py` | the averages that every theory needs |
| `gaussian.py` | the hats, for the exact priors |
| `readout.py` | chooses between `plain.py` and its compiled twin, `accelerated.py` |
"""
