"""The options of solve, curve, simulate, sweep and fit."""

# Each panel of the help gives its options' placeholders and texts. A switch has no placeholder.
Panels = dict[str, dict[str, tuple[str, str]]]
PROBLEM: Panels = {
    "Target": {
        "kappa0": ("X", "A Marchenko–Pastur target of this rank over d. The default is 0.5."),
        "gamma": ("X", "A power-law target with this exponent. It needs --d."),
        "target_file": ("FILE", "Eigenvalues in text or .npy, or a symmetric matrix in .npy."),
        "matrix_file": ("FILE", "The target matrix itself, eigenvectors included, in .npy."),
        "product": ("X", "An asymmetric target U Vᵀ of this rank over d, for --model untied."),
        "name": ("TEXT", "What to call the target in tables."),
        "d": ("N", "The dimension of a token. Any of the files supplies its own."),
    },
    "Tokens": {
        "tokens": ("N", "T, tokens in a sample. The default is 2."),
        "inputs": ("NAME", "gaussian (the default), sphere, rademacher, student or correlated."),
        "covariance_file": (
            "FILE",
            "Their variances in text or .npy, or their covariance in .npy.",
        ),
        "tokens_file": ("FILE", "Your own tokens in .npy or .npz: (N, d), or sequences (n, T, d)."),
        "positions": ("X", "ρ: tokens k places apart have the correlation ρ^k."),
        "positions_file": ("FILE", "Their correlation as a T × T matrix, in .npy."),
    },
    "Problem": {
        "alpha": ("X", "α = n/d², samples per squared dimension."),
        "weight_decay": ("X", "λ. The theory also takes 0, the limit from above, and 'best'."),
        "noise": ("X", "Δ, the variance of the label noise. The default is 0."),
        "beta": ("X", "β, the student's inverse temperature. The default is 1."),
        "target_beta": ("X", "β0, the target's inverse temperature. The default is 1."),
        "width": ("X", "κ = p/d, the student's width: 1 by default. The theory also takes 'best'."),
        "model": ("NAME", "tied (the default), direct or untied."),
        "task": ("NAME", "seq2lab (the default) or seq2seq."),
        "loss": ("NAME", "square (the default), cross_entropy or linear."),
        "causal": ("", "Hide the keys that come after the query."),
        "no_causal": ("", "Hide none, which is the default. A grid takes both switches."),
        "rotary": ("X", "The base of rotary positions, as rope_theta; or none, the default."),
        "rotary_fraction": ("X", "The share of the width that they turn. The default is 1."),
        "heads": ("N", "The student's heads. The default is 1."),
        "target_heads": ("N", "The target's heads. The default is 1."),
    },
}
THEORY: Panels = {
    "Theory": {
        "accuracy": ("X", "The largest quadrature error to accept."),
        "modes": ("N", "Keep this many of the target's strongest modes non-Gaussian."),
    }
}
TRAINING = {
    "optimizer": ("NAME", "lbfgs (the default), adam, gd, sgd or amp."),
    "init_seed": ("N", "Draws another start on the same data."),
    "init_scale": ("X", "The standard deviation of the weights at the start."),
    "tol": ("X", "A run has converged once its certificate is at most this."),
    "record": ("K", "Keep every K-th step, for --json and --out."),
    "device": ("NAME", "cpu (the default), or a torch device."),
    "max_steps": ("N", "The most steps to take."),
    "learning_rate": ("X", "For adam, gd, sgd and amp (where 1 is undamped)."),
    "batch_size": ("N", "The fresh samples in a step of sgd. The default is 1024."),
    "start": ("NAME", "random (the default), or target."),
}
SEED = {"seed": ("N", "Fixes the target and the data. The default is 0.")}
SEEDS = {"seeds": ("N", "How many seeds, from 0 on; or which, as 3,5 or 4..7. The default is 1.")}
VALIDATION = {"validation": ("N", "Also give the mean loss on this many further samples.")}
_STORE = {"store": ("FOLDER", "Keeps what is finished, so that a rerun computes only the rest.")}
POINT: Panels = {"Running": _STORE}
GRID: Panels = {
    "Running": {
        **_STORE,
        "scheduler": ("ADDRESS", "A Dask scheduler. The default is HDATTENTION_SCHEDULER."),
        "workers": ("N", "Processes on this machine. The default is all cores."),
    }
}
_SHARED = ("width", "model", "task", "loss", "beta", "causal", "rotary", "rotary_fraction")
FIT: Panels = {
    "Head": {
        "weight_decay": ("X", "λ; a list to choose from; or 'best', the default."),
        **{name: PROBLEM["Problem"][name] for name in _SHARED},
        "width": ("X", "κ = p/d, the head's width. The default is 1."),
        "bias": ("", "Give queries and keys a bias."),
        "centre": ("", "Subtract the scores' mean, as simulate does."),
    },
    "Training": {
        "seed": ("N", "Fixes the start."),
        **{k: TRAINING[k] for k in ("tol", "max_steps")},
    },
    "Files": {
        "weights": ("FILE", "Write the weights as safetensors."),
        "figure": ("FILE", "Draw the path and the spectrum: .png, .pdf or .svg."),
    },
}
FILES = ("target_file", "matrix_file", "covariance_file", "tokens_file", "positions_file")
VERBATIM = (*FILES, "name", "store", "scheduler", "weights", "figure")
