"""A student as a torch module, for a training loop of the reader's own."""

from typing import cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hdattention.model.losses import SampleLoss
from hdattention.model.problem import Problem
from hdattention.model.students import make_student
from hdattention.model.students.factored import FactoredStudent
from hdattention.support.arrays import Array, real_array
from hdattention.support.errors import InputError
from hdattention.training.losses import layer_loss


class Attention(nn.Module):
    """The student of a problem. Its parameters are `W`, or `U` and `V` if it is untied.

    Each is (d, p), or (heads, d, p) if the problem has several heads. Tokens and labels may be
    tensors, which keep their gradients, or any other arrays of real numbers.
    """

    centre: Tensor  # the C of the Tr(S C) that is subtracted from the scores

    def __init__(self, problem: Problem, d: int, weights: Array, centred: bool) -> None:
        super().__init__()
        self.problem, self.d = problem, d
        self._student = make_student(problem.head, d)
        dtype = torch.get_default_dtype()
        parts = torch.tensor(weights, dtype=dtype).split(d, dim=1)
        for name, part in zip(self._student.names, parts, strict=True):
            self.register_parameter(name, nn.Parameter(self._shown(part).clone()))
        C = problem.token_law.covariance
        centre = torch.eye(d) if C is None else torch.tensor(C, dtype=dtype)
        if not centred:
            centre = torch.zeros_like(centre)
        self.register_buffer("centre", centre, persistent=False)

    def query_key(self) -> Tensor:
        """S, (d, d), or (heads, d, d). Under rotary positions it is S_0."""
        return self._shown(self._student.matrix(self._weights()))

    def forward(self, x: ArrayLike | Tensor) -> Tensor:
        """For tokens (n, T, d): what the labels are, (n, T, T), or for seq2seq A x, (n, T, d)."""
        x = self._tokens(x)
        loss, logits = self._logits(x)
        output = loss.tensor_output(logits)
        return loss.tensor_mask(output, 0.0) @ x if self.problem.task == "seq2seq" else output

    def loss(self, x: ArrayLike | Tensor, labels: ArrayLike | Tensor) -> Tensor:
        """The loss of each sample, (n,). Its mean over fresh samples is the test error."""
        x, labels = self._tokens(x), self._tensor("labels", labels)
        n, T, _ = x.shape
        if labels.shape != (n, T, T):
            raise InputError(
                f"labels must have shape {(n, T, T)}, a T × T matrix for each "
                f"sample, not {tuple(labels.shape)}"
            )
        loss = self.problem.sample_loss
        if self.problem.task == "seq2seq" and loss.quadratic:
            attended = loss.tensor_mask(labels, 0.0) @ x
            return (self(x) - attended).square().sum((1, 2)) / self.d
        loss, logits = self._logits(x)
        return loss.tensor_value(logits, labels)

    def penalty(self) -> Tensor:
        """The weight decay term of the objective."""
        return self._student.penalty(self._weights())

    def objective(self, x: ArrayLike | Tensor, labels: ArrayLike | Tensor) -> Tensor:
        """n times the mean loss of these samples, with n = α d², plus the penalty.

        On the whole training set it is what `simulate` minimises, d² times `train_loss`. On a
        minibatch it is an unbiased estimate of that.
        """
        n = max(round(self.problem.alpha * self.d**2), 1)
        return n * self.loss(x, labels).mean() + self.penalty()

    def _weights(self) -> Tensor:
        stacked = torch.cat([getattr(self, name) for name in self._student.names], dim=-2)
        return self._student.unit * stacked.reshape(self._student.shape)

    def _logits(self, x: Tensor) -> tuple[SampleLoss, Tensor]:
        """The layer's loss, and βH as that takes it."""
        problem = self.problem
        products, traces = self._turned_products(x) if problem.rotary else self._products(x)
        means = traces * x.new_tensor(problem.token_law.correlation(x.shape[1]))
        H = (products - means[:, None]) / self.d**0.5
        return layer_loss(problem.sample_loss, problem.beta * H)

    def _products(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """x_aᵀ S x_b, (heads, n, T, T), and Tr(S C), (heads, 1, 1)."""
        S, (n, T, d) = self._student.matrix(self._weights()), x.shape
        queries = (x.reshape(n * T, d) @ S).reshape(-1, n, T, d)
        return queries @ x.mT, (S * self.centre).sum((1, 2), keepdim=True)

    def _turned_products(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The same for S_{a−b}, whose traces are (heads, T, T)."""
        student, places = cast(FactoredStudent, self._student), np.arange(x.shape[1])[:, None]
        turns = x.new_tensor(self.problem.rotary.turn(np.eye(student.p), places))
        # Each place has its own turned weights: (heads, T, d, p).
        U, V = (side[:, None] @ turns for side in student.sides(self._weights()))
        queries, keys = (torch.einsum("nai,haip->hnap", x, side) for side in (U, V))
        return queries @ keys.mT, (self.centre @ U).flatten(2) @ V.flatten(2).mT

    def _shown(self, stack: Tensor) -> Tensor:
        return stack if self.problem.several_heads else stack[0]

    def _tensor(self, name: str, values: ArrayLike | Tensor) -> Tensor:
        """`values` in the layer's dtype and on its device."""
        if isinstance(values, Tensor) and values.is_floating_point():
            return values.to_dense().to(self.centre)  # through NumPy it would lose its gradient
        array = real_array(values, name, compact=True)
        if array is None:
            raise InputError(f"{name} must be an array of real numbers")
        # torch can share neither a reversed view nor a read-only array.
        return torch.from_numpy(array.copy()).to(self.centre)

    def _tokens(self, values: ArrayLike | Tensor) -> Tensor:
        x = self._tensor("x", values)
        if x.ndim != 3 or x.shape[2] != self.d or x.numel() == 0:
            raise InputError(f"x must have shape (n, T, {self.d}), not {tuple(x.shape)}")
        return x
