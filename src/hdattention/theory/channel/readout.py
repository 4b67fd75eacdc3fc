"""The readout for a problem: the fastest one that serves its loss."""

from dataclasses import replace

import numpy as np

from hdattention.model.losses import CrossEntropy, Pooled, SampleLoss, Square
from hdattention.model.problem import Problem
from hdattention.support import compiled
from hdattention.support.arrays import Array
from hdattention.theory.channel.plain import Pair, Readout

_SPARSE = 50  # coordinates that a row's logits meet, counted for each; beyond it NumPy is faster


def make_readout(loss: SampleLoss, beta: float, patterns: Array) -> Readout:
    has_kernel = type(loss) in (Square, CrossEntropy) and loss.gram is None
    is_pair = has_kernel and type(loss) is Square and patterns.shape == (2, 2, 2)
    if not compiled.AVAILABLE:
        return Pair(loss, beta, patterns) if is_pair else Readout(loss, beta, patterns)

    from hdattention.theory.channel import accelerated

    if is_pair:
        return accelerated.CompiledPair(loss, beta, patterns)
    if has_kernel and np.count_nonzero(patterns, axis=0).max() * patterns.shape[-1] <= _SPARSE:
        return accelerated.CompiledRows(loss, beta, patterns)
    return accelerated.CompiledReadout(loss, beta, patterns)


def mixed(readout: Readout, matrix: Array) -> Readout:
    """The same loss in coordinates h′, where h = matrix · h′."""
    return make_readout(readout.loss, readout.beta, np.tensordot(matrix.T, readout.patterns, 1))


def layer_readout(problem: Problem, beta: float, patterns: Array, heads: int = 1) -> Readout:
    """The readout of a layer in which each of these heads has these patterns."""
    loss, law = problem.sample_loss, problem.token_law
    if problem.task == "seq2seq" and loss.quadratic:  # at large d, x xᵀ/d is a fixed matrix
        gram = law.gram(problem.tokens)
        if not np.allclose(gram, np.eye(len(gram))):
            loss = replace(loss, gram=gram[..., None])
    if heads > 1:
        loss = Pooled(loss.causal, loss=loss)
        patterns = np.einsum("hg,cab->hcgab", np.eye(heads), patterns)
        patterns = patterns.reshape(-1, *patterns.shape[2:])
    return make_readout(loss, beta, patterns)
