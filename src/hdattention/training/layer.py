"""A student as a torch module, for a training loop of the reader's own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hdattention.model.problem import Problem
from hdattention.model.students import make_student
from hdattention.support.errors import InputError
from hdattention.training.losses import of_layer


class Attention(nn.Module):
    """The student of a problem. Its parameters are `W`, or `U` and `V` if it is untied.

    Each is (d, p), or (heads, d, p) if the problem has several heads. Tokens and labels may be
    tensors or NumPy arrays.
    """

    centre: Tensor

    def __init__(self, problem: Problem, d: int, weights: Any, centred: bool) -> None:
        super().__init__()
        self.problem, self.d, self._student = problem, d, make_student(problem.head, d)
        dtype = torch.get_default_dtype()
        parts = torch.tensor(weights, dtype=dtype).split(d, dim=1)
        for name, part in zip(self._student.names, parts, strict=True):
            self.register_parameter(name, nn.Parameter(self._shown(part).clone()))
        C = problem.token_law.covariance
        centre = torch.eye(d) if C is None else torch.tensor(C, dtype=dtype)
        self.register_buffer("centre", centre * centred, persistent=False)

    def query_key(self) -> Tensor:
        """S, (d, d), or (heads, d, d). Under rotary positions it is S_0."""
        return self._shown(self._student.matrix(self._weights()))

    def forward(self, x: Any) -> Tensor:
        """For tokens (n, T, d): what the labels are, (n, T, T), or for seq2seq A x, (n, T, d)."""
        x = self._tokens(x)
        loss, logits = self._logits(x)
        output = loss.tensor_output(logits)
        return loss.tensor_mask(output, 0.0) @ x if self.problem.task == "seq2seq" else output

    def loss(self, x: Any, labels: Any) -> Tensor:
        """The loss of each sample, (n,). Its mean over fresh samples is the test error."""
        x, labels = self._tokens(x), self._tensor(labels)
        if labels.shape != (*x.shape[:2], x.shape[1]):
            raise InputError(
                f"labels must have shape {(*x.shape[:2], x.shape[1])}, a T × T matrix for each "
                f"sample, not {tuple(labels.shape)}"
            )
        if self.problem.task == "seq2seq" and (loss := self.problem.sample_loss).quadratic:
            return (self(x) - loss.tensor_mask(labels, 0.0) @ x).square().sum((1, 2)) / self.d
        loss, logits = self._logits(x)
        return loss.tensor_value(logits, labels)

    def penalty(self) -> Tensor:
        """The weight decay term of the objective."""
        return self._student.penalty(self._weights())

    def objective(self, x: Any, labels: Any) -> Tensor:
        """n times the mean loss of these samples, with n = α d², plus the penalty.

        On the whole training set it is what `simulate` minimises, d² times `train_loss`. On a
        minibatch it is an unbiased estimate of that.
        """
        n = max(round(self.problem.alpha * self.d**2), 1)
        return n * self.loss(x, labels).mean() + self.penalty()

    def _weights(self) -> Tensor:
        stacked = torch.cat([getattr(self, name) for name in self._student.names], dim=-2)
        return self._student.unit * stacked.reshape(self._student.shape)

    def _logits(self, x: Tensor) -> tuple[Any, Tensor]:
        """The layer's loss, and βH as that takes it."""
        student: Any = self._student
        problem, T = self.problem, x.shape[1]
        if problem.rotary:  # each place has its own turned weights: (heads, T, d, p)
            turns = x.new_tensor(problem.rotary.turn(np.eye(student.p), np.arange(T)[:, None]))
            U, V = (side[:, None] @ turns for side in student.sides(self._weights()))
            queries, keys = (torch.einsum("nai,haip->hnap", x, side) for side in (U, V))
            traces = (self.centre @ U).flatten(2) @ V.flatten(2).mT
        else:
            S = student.matrix(self._weights())
            queries, keys = (x.flatten(0, 1) @ S).unflatten(1, x.shape[:2]), x
            traces = (S * self.centre).sum((1, 2), keepdim=True)
        means = traces * x.new_tensor(problem.token_law.correlation(T))
        H = (queries @ keys.mT - means[:, None]) / self.d**0.5
        return of_layer(problem.sample_loss, problem.beta * H)

    def _shown(self, stack: Tensor) -> Tensor:
        return stack if self.problem.several_heads else stack[0]

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=self.centre.dtype, device=self.centre.device)

    def _tokens(self, x: Any) -> Tensor:
        x = self._tensor(x)
        if x.ndim != 3 or x.shape[2] != self.d or not len(x):
            raise InputError(f"x must have shape (n, T, {self.d}), not {tuple(x.shape)}")
        return x
