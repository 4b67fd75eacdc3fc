"""The `fit` command: one head trained on the arrays in a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import hdattention as hd
from hdattention.cli.output import Output, check_files, write_figure
from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError, require

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def fit_file(data: Path, options: dict[str, Any], output: Output) -> bool:
    """Fit, print the errors and write the files in `options`. Say whether the fit converged."""
    weights, figure = (
        Path(p) if (p := options.pop(k, "")) else None for k in ("weights", "figure")
    )
    check_files(out=output.out, weights=weights, figure=figure)
    if any(path and path.resolve() == data.resolve() for path in (output.out, weights)):
        raise InputError(f"{str(data)!r} holds the data, and is not written over")
    if weights:
        save = require("safetensors.numpy", "pretrained").save
    fit = hd.fit(*_read(data), **options)
    if weights:
        write_atomically(
            weights, save({k: np.ascontiguousarray(w) for k, w in fit.weights.items()})
        )
    if figure:
        write_figure(_draw(fit), figure)
    output.point({"data": str(data)}, fit.row())
    return fit.converged


def _read(path: Path) -> list[np.ndarray]:
    """The arrays x and labels of a .npz file, or its two unnamed ones in that order."""
    advice = "save them with numpy.savez(file, x=x, labels=labels)"
    try:
        with path.expanduser().open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
            names = file.files if file.files == ["arr_0", "arr_1"] else ["x", "labels"]
            if set(names) <= set(file.files):
                return [file[name] for name in names]
    except Exception as error:  # damaged bytes make zipfile raise errors of almost any class
        raise InputError(f"{str(path)!r} cannot be read as .npz ({error}); {advice}") from None
    raise InputError(f"{str(path)!r} must hold x and labels, not {file.files!s:.80}; {advice}")


def _draw(fit: Any) -> "Figure":
    from hdattention import plotting

    figure, (left, right) = plotting.panels(2)
    left.set(xscale="log", ylabel="error", title="(a) the path")
    plotting.theory(left, fit.path, "weight_decay", "left_out_error", marker="o", label="left out")
    plotting.runs(left, fit.path, "weight_decay", "train_error", like="direct", label="train")
    plotting.threshold(left, fit.weight_decay)
    plotting.legend(left)
    right.plot(np.arange(len(fit.singular_values)) + 1, fit.singular_values, ".")
    right.set(xlabel="index", ylabel="singular value", title="(b) the spectrum")
    return figure
