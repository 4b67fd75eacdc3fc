"""The `fit` command: one head trained on the arrays in a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

import hdattention as hd
from hdattention.cli.command import (
    Command,
    Texts,
    Values,
    given,
    singles,
    text_of,
    text_option,
    values_option,
)
from hdattention.cli.options import HeadOptions, StoppingOptions
from hdattention.cli.output import Output, check_files, write_figure
from hdattention.cli.parts import rotary_axis
from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError, require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PASSED_ON = ("width", "model", "task", "loss", "beta", "seed", "tol", "max_steps")
_SWITCHES = ("causal", "bias", "centre")


@dataclass(kw_only=True)
class Fit(Command, StoppingOptions, HeadOptions):
    """Train one head on your own samples, and estimate its error without a test set."""

    data: Annotated[Path, typer.Argument(help="A .npz file with x, (n, T, d), and labels.")]
    weight_decay: Annotated[
        Values, values_option("Head", "X", "λ; a list to choose from; or 'best', the default.")
    ] = None
    bias: Annotated[
        bool, typer.Option("--bias", help="Give queries and keys a bias.", rich_help_panel="Head")
    ] = False
    centre: Annotated[
        bool,
        typer.Option(
            "--centre", help="Subtract the scores' mean, as simulate does.", rich_help_panel="Head"
        ),
    ] = False
    seed: Annotated[Values, values_option("Training", "N", "Fixes the start.")] = None
    weights: Annotated[Texts, text_option("Files", "FILE", "Write the weights as safetensors.")] = (
        None
    )
    figure: Annotated[
        Texts, text_option("Files", "FILE", "Draw the path and the spectrum: .png, .pdf or .svg.")
    ] = None

    def run(self, output: Output) -> bool:
        options = singles(given(self, _PASSED_ON) | rotary_axis(self))
        options |= {name: True for name in _SWITCHES if getattr(self, name)}
        decays = self.weight_decay or ["best"]
        weights, figure = self._path("weights"), self._path("figure")
        check_files(out=self.out, weights=weights, figure=figure)
        if any(path and path.resolve() == self.data.resolve() for path in (self.out, weights)):
            raise InputError(f"{str(self.data)!r} holds the data, and is not written over")
        if weights:
            save = require("safetensors.numpy", "pretrained").save  # before the work

        x, labels = _read(self.data)
        fit = hd.fit(x, labels, decays if len(decays) > 1 else decays[0], **options)
        if weights:
            arrays = {name: np.ascontiguousarray(array) for name, array in fit.weights.items()}
            write_atomically(weights, save(arrays))
        if figure:
            write_figure(_draw(fit), figure)
        output.point({"data": str(self.data)}, fit.row())
        return fit.converged

    def _path(self, name: str) -> Path | None:
        text = text_of(self, name)
        return Path(text) if text else None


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


def _draw(fit: "hd.Fit") -> "Figure":
    from hdattention import plotting

    with plotting.style():
        figure, (left, right) = plotting.panels(2)
        left.set(xscale="log", ylabel="error", title="(a) the path")
        plotting.theory(
            left, fit.path, "weight_decay", "left_out_error", marker="o", label="left out"
        )
        plotting.runs(left, fit.path, "weight_decay", "train_error", like="direct", label="train")
        plotting.threshold(left, fit.weight_decay)
        plotting.legend(left)
        right.plot(np.arange(len(fit.singular_values)) + 1, fit.singular_values, ".")
        right.set(xlabel="index", ylabel="singular value", title="(b) the spectrum")
    return figure
