"""The options that several commands share. Each is spelled as the library's argument is.

A dataclass lists the fields of its last base first, and so does the help.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer

from hdattention.cli.command import Texts, Values, text_option, values_option

_target = partial(values_option, "Target")
_target_text = partial(text_option, "Target")
_tokens = partial(values_option, "Tokens")
_tokens_file = partial(text_option, "Tokens", "FILE")
_problem = partial(values_option, "Problem")
_head = partial(values_option, "Head")
_theory = partial(values_option, "Theory")
_training = partial(values_option, "Training")


@dataclass(kw_only=True)
class TargetOptions:
    kappa0: Annotated[
        Values, _target("X", "A Marchenko–Pastur target of this rank over d. The default is 0.5.")
    ] = None
    gamma: Annotated[
        Values, _target("X", "A power-law target with this exponent. It needs --d.")
    ] = None
    target_file: Annotated[
        Texts, _target_text("FILE", "Eigenvalues in text or .npy, or a symmetric matrix in .npy.")
    ] = None
    matrix_file: Annotated[
        Texts, _target_text("FILE", "The target matrix itself, eigenvectors included, in .npy.")
    ] = None
    product: Annotated[
        Values, _target("X", "An asymmetric target U Vᵀ of this rank over d, for --model untied.")
    ] = None
    name: Annotated[Texts, _target_text("TEXT", "What to call the target in tables.")] = None
    d: Annotated[
        Values, _target("N", "The dimension of a token. Any of the files supplies its own.")
    ] = None


@dataclass(kw_only=True)
class TokenOptions:
    tokens: Annotated[Values, _tokens("N", "T, tokens in a sample. The default is 2.")] = None
    inputs: Annotated[
        Values, _tokens("NAME", "gaussian (the default), sphere, rademacher or student.")
    ] = None
    covariance_file: Annotated[
        Texts, _tokens_file("Their variances in text or .npy, or their covariance in .npy.")
    ] = None
    tokens_file: Annotated[
        Texts, _tokens_file("Your own tokens in .npy or .npz: (N, d), or sequences (n, T, d).")
    ] = None
    positions: Annotated[
        Values, _tokens("X", "ρ: tokens k places apart have the correlation ρ^k.")
    ] = None
    positions_file: Annotated[
        Texts, _tokens_file("Their correlation as a T × T matrix, in .npy.")
    ] = None


@dataclass(kw_only=True)
class HeadOptions:
    width: Annotated[
        Values, _head("X", "κ = p/d, the width: 1 by default. The theory also takes 'best'.")
    ] = None
    model: Annotated[Values, _head("NAME", "tied (the default), direct or untied.")] = None
    task: Annotated[Values, _head("NAME", "seq2lab (the default) or seq2seq.")] = None
    loss: Annotated[Values, _head("NAME", "square (the default), cross_entropy or linear.")] = None
    beta: Annotated[
        Values, _head("X", "β, the student's inverse temperature. The default is 1.")
    ] = None
    causal: Annotated[
        bool,
        typer.Option(
            "--causal", help="Hide the keys that come after the query.", rich_help_panel="Head"
        ),
    ] = False
    rotary: Annotated[
        Values, _head("X", "The base of rotary positions, as rope_theta; or none, the default.")
    ] = None
    rotary_fraction: Annotated[
        Values, _head("X", "The share of the width that they turn. The default is 1.")
    ] = None


@dataclass(kw_only=True)
class ProblemOptions(HeadOptions, TokenOptions, TargetOptions):
    no_causal: Annotated[
        bool,
        typer.Option(
            "--no-causal",
            help="Hide no key, which is the default. A grid takes both switches.",
            rich_help_panel="Head",
        ),
    ] = False
    alpha: Annotated[Values, _problem("X", "α = n/d², samples per squared dimension.")]
    weight_decay: Annotated[
        Values, _problem("X", "λ. The theory also takes 0, the limit from above, and 'best'.")
    ]
    noise: Annotated[
        Values, _problem("X", "Δ, the variance of the label noise. The default is 0.")
    ] = None
    target_beta: Annotated[
        Values, _problem("X", "β0, the target's inverse temperature. The default is 1.")
    ] = None
    heads: Annotated[Values, _problem("N", "The student's heads. The default is 1.")] = None
    target_heads: Annotated[Values, _problem("N", "The target's heads. The default is 1.")] = None


@dataclass(kw_only=True)
class TheoryOptions:
    accuracy: Annotated[Values, _theory("X", "The largest quadrature error to accept.")] = None
    modes: Annotated[
        Values,
        _theory(
            "N",
            "How many of the target's strongest modes to keep non-Gaussian: auto (the default), "
            "or a whole number. 0 is the paper's theory.",
        ),
    ] = None


@dataclass(kw_only=True)
class StoppingOptions:
    tol: Annotated[
        Values, _training("X", "A run has converged once its certificate is at most this.")
    ] = None
    max_steps: Annotated[Values, _training("N", "The most steps to take.")] = None


@dataclass(kw_only=True)
class TrainingOptions(StoppingOptions):
    optimizer: Annotated[
        Values, _training("NAME", "lbfgs (the default), adam, gd, sgd or amp.")
    ] = None
    init_seed: Annotated[Values, _training("N", "Draws another start on the same data.")] = None
    init_scale: Annotated[
        Values, _training("X", "The standard deviation of the weights at the start.")
    ] = None
    record: Annotated[Values, _training("K", "Keep every K-th step, for --json and --out.")] = None
    device: Annotated[Values, _training("NAME", "cpu (the default), or a torch device.")] = None
    learning_rate: Annotated[
        Values, _training("X", "For adam, gd, sgd and amp (where 1 is undamped).")
    ] = None
    batch_size: Annotated[
        Values, _training("N", "The fresh samples in a step of sgd. The default is 1024.")
    ] = None
    start: Annotated[
        Values,
        _training(
            "NAME",
            "random, target, or auto (the default): with several heads, the lower of the two.",
        ),
    ] = None


@dataclass(kw_only=True)
class StoreOptions:
    store: Annotated[
        Texts,
        text_option(
            "Running", "FOLDER", "Keeps what is finished, so that a rerun computes only the rest."
        ),
    ] = None


@dataclass(kw_only=True)
class GridOptions(StoreOptions):
    scheduler: Annotated[
        Texts,
        text_option(
            "Running", "ADDRESS", "A Dask scheduler. The default is HDATTENTION_SCHEDULER."
        ),
    ] = None
    workers: Annotated[
        Values,
        values_option("Running", "N", "Processes on this machine. The default is all cores."),
    ] = None
