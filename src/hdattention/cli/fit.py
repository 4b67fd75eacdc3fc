"""The `fit` command: one head trained on the arrays in a file, or on a real model's attention."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from hdattention.cli.output import Output, Row, check_files, write_figure
from hdattention.cli.parts import rotary_axis
from hdattention.cli.sources import Source, SourceOptions
from hdattention.support.atomic import write_atomically
from hdattention.support.caveats import columns
from hdattention.support.errors import InputError, check_choice, require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PASSED_ON = ("model", "task", "loss", "beta", "method", "seed", "tol", "max_steps")
_SEARCHED = ("weight_decay", "width")


@dataclass(kw_only=True)
class Fit(Command, StoppingOptions, HeadOptions, SourceOptions):
    """Train one head on your own samples or a model's, and estimate its error on new ones."""

    width: Annotated[
        Values,
        values_option("Head", "X", "κ = p/d: 1 by default; a list to choose from; or 'best'."),
    ] = None
    model: Annotated[
        Values, values_option("Head", "NAME", "untied (the default), tied or direct.")
    ] = None
    no_causal: Annotated[
        bool,
        typer.Option(
            "--no-causal",
            help="Hide no key. With neither switch, the head is causal if the labels are.",
            rich_help_panel="Head",
        ),
    ] = False
    rotary: Annotated[
        Values,
        values_option("Head", "X", "The base of rotary positions, or none. A model gives its own."),
    ] = None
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
    method: Annotated[
        Values, values_option("Training", "NAME", "auto (the default), 'left out' or folds.")
    ] = None
    seed: Annotated[Values, values_option("Training", "N", "Fixes the start.")] = None
    weights: Annotated[Texts, text_option("Files", "FILE", "Write the weights as safetensors.")] = (
        None
    )
    figure: Annotated[
        Texts, text_option("Files", "FILE", "Draw the path and the spectrum: .png, .pdf or .svg.")
    ] = None

    def run(self, output: Output) -> bool:
        options = self._options()
        weights, figure = self._path("weights"), self._path("figure")
        check_files(out=self.out, weights=weights, figure=figure)
        written = {path.resolve() for path in (self.out, weights, figure) if path}
        for path in self.input_files():
            if path.resolve() in written:
                raise InputError(f"{str(path)!r} holds the data, and is not written over")
        if weights:
            require("safetensors.numpy", "pretrained")  # before the work

        source = self.source()
        rotary = options.setdefault("rotary", source.rotary)
        fit = hd.fit(source.x, source.labels, groups=source.groups, mask=source.mask, **options)
        positions = {
            "rotary_base": rotary.base if rotary else None,
            "rotary_fraction": rotary.fraction if rotary else None,
        }
        if weights:
            _write_weights(fit, source, positions, weights)
        if figure:
            write_figure(_draw(fit), figure)

        row = fit.row() | positions | columns([*fit.caveats, *source.caveats])
        output.point(source.setting, row)
        if self.is_of_a_model and not self.as_json:
            print(f"\n{_answer(fit, source)}")
        return fit.converged

    def _options(self) -> dict[str, Any]:
        """The arguments of `hd.fit` that were given."""
        options = singles(given(self, _PASSED_ON) | rotary_axis(self))
        for name, values in given(self, _SEARCHED).items():
            options[name] = values if len(values) > 1 else values[0]
        if self.is_of_a_model:  # its labels are attention, and must not be taken for anything else
            check_choice("task for a model", options.get("task", "seq2lab"), ["seq2lab"])
            check_choice(
                "loss for a model", options.get("loss", "square"), ["square", "cross_entropy"]
            )
        if self.causal and self.no_causal:
            raise InputError("--causal and --no-causal each choose the mask: give only one of them")
        if self.causal or self.no_causal:
            options["causal"] = self.causal
        return options | {"bias": self.bias, "centre": self.centre}

    def _path(self, name: str) -> Path | None:
        text = text_of(self, name)
        return Path(text) if text else None


def _answer(fit: "hd.Fit", source: Source) -> str:
    where = "more of this document" if source.groups is None else "a new document"
    return (
        f"The error on {where} is {fit.left_out_error:.3g} ± {fit.standard_error:.2g}. "
        f"The best constant guess has {fit.baseline_error:.3g}."
    )


def _write_weights(fit: "hd.Fit", source: Source, positions: Row, path: Path) -> None:
    """With all that it takes to apply them: the basis as a tensor, and the rest as metadata."""
    from safetensors.numpy import save

    arrays = dict(fit.weights)
    if source.basis is not None:
        arrays["basis"] = source.basis
    facts = source.setting | positions | {"causal": fit.causal}
    metadata = {name: json.dumps(value) for name, value in facts.items()}  # it can only be text
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    write_atomically(path, save(tensors, metadata))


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
