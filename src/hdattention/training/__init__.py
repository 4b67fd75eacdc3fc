"""Training at finite d. Nothing here uses the theory, which is what makes agreement evidence.

Read `simulation.py` first. One run takes these steps, a file each:

    data.py         a seed stands for a target and its labelled samples
    starts.py       the weights V at the start
    objective.py    the loss and its gradient at V, from `scores.py` and `losses.py`
    trainer.py      an optimiser steps until `stopping.py` finds the weights at rest
    observer.py     the student is compared with its target, on a test set from `evaluation.py`

A *pass* is one evaluation of the objective and its gradient, and it takes the samples a *block* at
a time. Every step is written in NumPy. Where numba is installed, `fastest.py` swaps in the
compiled twins from `kernels/`, which the tests hold to the NumPy forms.
"""
