"""Fit a head to arrays of the reader's own.

Read `fit.py` first, and then `choice.py`, which decides how the error is estimated. A *trial* is
the fit at one weight decay, with an estimate of its error on new samples.

    given.py      tokens and labels, checked and laid out; `padding.py` hides what is no token
    groups.py     which samples must be left out together; `repeats.py` finds copies among them
    geometry.py   the tokens' second moment, and each sample's length
    fitter.py     one minimisation, with any weights on the samples
    left_out.py   the estimate from one more fit
    folds.py      the estimate from fits that really leave samples out
    trials.py     both kinds of trial; `search.py` brackets the best of them
    baseline.py   the error of a constant guess
    result.py     the `Fit`, which `reporting.py` fills in
    pace.py       the progress bar
"""
