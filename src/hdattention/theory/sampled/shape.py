"""Whether the target's scores are as Gaussian as the theory takes them to be."""

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.targets.discrete import kurtosis
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat
from hdattention.theory import caveats
from hdattention.theory.channel.readout import layer_readout
from hdattention.theory.sampled.algebra import power
from hdattention.theory.sampled.equations import SampledEquations
from hdattention.theory.sampled.sequences import SequenceLaw

_PROBE_SAMPLES = 4000  # they give a cost to about 2%
_PROBE_ERROR = 0.5  # in logits


def doubts(problem: Problem, equations: SampledEquations) -> list[Caveat]:
    """Real tokens can be asked directly. For a law by name, the target's spectrum says it."""
    law, d = equations.prior.law, problem.token_law.d
    if isinstance(law, SequenceLaw):
        return caveats.shape_of_scores(softness_gap(equations, law))
    if d is None:
        return caveats.dominant_mode(problem.target.kurtosis)
    # It is the whitened target that counts, as it was before it was repeated down the diagonal.
    repeats = equations.prior.student.d / d
    return caveats.dominant_mode(repeats * kurtosis(np.linalg.svdvals(equations.S0[0])))


def softness_gap(equations: SampledEquations, law: SequenceLaw) -> float:
    """How much more a small error in the scores costs on real tokens than on Gaussian ones.

    The law has the mean and the covariance of the target's scores right. But the loss feels how
    often a softmax is undecided, and that depends on their shape as well.
    """
    problem, S0, rng = equations.problem, equations.prior.draw.S0, np.random.default_rng(0)
    x = np.empty((_PROBE_SAMPLES, problem.tokens, law.d), np.float32)
    problem.token_law.fill(rng, x)
    real = law.of_sequences(S0, x)
    gaussian = law.mean(S0) + power(law.covariance(S0, S0), 0.5) @ rng.standard_normal(real.shape)
    patterns, error = equations.layout.patterns, rng.standard_normal(real.shape)
    readout = layer_readout(problem, problem.target_beta, patterns, problem.target_heads)

    def cost(h: Array) -> float:
        labels, off = readout.labels(h), h + _PROBE_ERROR / problem.target_beta * error
        return float(np.mean(readout.value(off, labels) - readout.value(h, labels)))

    return cost(real) / cost(gaussian) - 1
