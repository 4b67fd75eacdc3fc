"""The three attention layers as torch modules."""

import torch
from torch import Tensor, nn

from hdattention.model.problem import Problem
from hdattention.training.models import columns


class Attention(nn.Module):
    """One head, A = rowsoftmax(β H(S)). Subclasses say how the weights make S."""

    def __init__(self, problem: Problem, d: int) -> None:
        super().__init__()
        self.problem, self.d, self.p = problem, d, columns(problem, d)

    def query_key(self) -> Tensor:
        """S, (d, d)."""
        raise NotImplementedError

    def penalty(self) -> Tensor:
        """The weight decay term of the objective."""
        raise NotImplementedError

    def attention(self, x: Tensor) -> Tensor:
        """A, (n, T, T), for tokens x, (n, T, d)."""
        S = self.query_key()
        centring = S.trace() * torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
        H = (x @ S @ x.mT - centring) / self.d**0.5
        return torch.softmax(self.problem.beta * H, dim=-1)

    def forward(self, x: Tensor) -> Tensor:
        """A for the seq2lab task; the attended tokens A x for seq2seq."""
        A = self.attention(x)
        return A if self.problem.task == "seq2lab" else A @ x

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        """The sum of the sample losses against the target's attention `labels`, (n, T, T)."""
        if self.problem.task == "seq2lab":
            return (self(x) - labels).square().sum()
        return (self(x) - labels @ x).square().sum() / self.d


class TiedAttention(Attention):
    """S = W Wᵀ/√(pd), with penalty λ‖W‖²."""

    def __init__(self, problem: Problem, d: int) -> None:
        super().__init__(problem, d)
        self.W = nn.Parameter(torch.randn(d, self.p))

    def query_key(self) -> Tensor:
        return self.W @ self.W.T / (self.p * self.d) ** 0.5

    def penalty(self) -> Tensor:
        return self.problem.weight_decay * self.W.square().sum()


class UntiedAttention(Attention):
    """S = U Vᵀ/√(pd), with penalty λ(‖U‖² + ‖V‖²)/2."""

    def __init__(self, problem: Problem, d: int) -> None:
        super().__init__(problem, d)
        self.U = nn.Parameter(torch.randn(d, self.p))
        self.V = nn.Parameter(torch.randn(d, self.p))

    def query_key(self) -> Tensor:
        return self.U @ self.V.T / (self.p * self.d) ** 0.5

    def penalty(self) -> Tensor:
        return self.problem.weight_decay * (self.U.square().sum() + self.V.square().sum()) / 2


class DirectAttention(Attention):
    """S = (W + Wᵀ)/√(2d), any symmetric matrix, with penalty d λ‖S‖²."""

    def __init__(self, problem: Problem, d: int) -> None:
        super().__init__(problem, d)
        self.W = nn.Parameter(torch.randn(d, d))

    def query_key(self) -> Tensor:
        return (self.W + self.W.T) / (2 * self.d) ** 0.5

    def penalty(self) -> Tensor:
        return self.d * self.problem.weight_decay * self.query_key().square().sum()


LAYERS = {"tied": TiedAttention, "untied": UntiedAttention, "direct": DirectAttention}
