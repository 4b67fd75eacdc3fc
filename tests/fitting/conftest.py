import numpy as np
import pytest
from scipy.special import softmax


class Teacher:
    """An untied head of rank 3 on tokens of 10 entries, written apart from the library."""

    d = 10

    def __init__(self):
        self.rng = np.random.default_rng(0)
        U, V = self.rng.standard_normal((2, self.d, 3))
        self.S = U @ V.T / (self.d * 3**0.5)

    def tokens(self, n, T=4):
        return self.rng.standard_normal((n, T, self.d))

    def logits(self, x, noise=0.5):
        clean = x @ self.S @ x.mT
        return clean + noise * self.rng.standard_normal(clean.shape)

    def attention(self, x, noise=0.5, seen=True):
        return softmax(np.where(seen, self.logits(x, noise), -1e9), axis=2)


@pytest.fixture
def teacher():
    return Teacher()
