"""The `inspect` command: the query-key spectra of a real checkpoint."""

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from hdattention.cli.output import check_files, write_figure
from hdattention.cli.terminal import aligned
from hdattention.support.caveats import CaveatWarning
from hdattention.support.tables import plain, write_csv

if TYPE_CHECKING:
    import pandas as pd

    from hdattention.pretrained import Checkpoint


class _Column(NamedTuple):
    """How a statistic is printed: under two lines of heading, to so many decimals."""

    top: str
    bottom: str
    decimals: int


COLUMNS = {
    "outliers": _Column("out-", "liers", 0),
    "outliers_by_median": _Column("by", "median", 0),
    "gap": _Column("", "gap", 2),
    "tail": _Column("", "tail", 2),
    "rank": _Column("", "rank", 0),
    "stable_rank": _Column("stable", "rank", 1),
    "entropy_rank": _Column("entropy", "rank", 1),
    "symmetric_share": _Column("symm.", "share", 2),
    "tying": _Column("", "tying", 2),
    "balance": _Column("bal-", "ance", 3),
    "balance_null": _Column("its", "null", 3),
}


def inspect(
    model: Annotated[str, typer.Argument(help="A Hugging Face name, or a local folder.")],
    revision: Annotated[
        str | None, typer.Option(help="A branch, tag or commit on the Hub (default: main).")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write a row a head to this CSV file.")] = None,
    spectra: Annotated[
        Path | None, typer.Option(help="Write a row a singular value to this CSV file.")
    ] = None,
    figure: Annotated[
        Path | None, typer.Option(help="Draw the spectra and statistics: .png, .pdf or .svg.")
    ] = None,
) -> None:
    """Measure each attention head of a pretrained model against a Gaussian null."""
    from hdattention import pretrained
    from hdattention.pretrained.figures import overview

    check_files(out=out, spectra=spectra, figure=figure)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CaveatWarning)  # the output has them
        checkpoint = pretrained.read(model, revision=revision)
    table = checkpoint.statistics()
    source = {"model": checkpoint.name, "revision": checkpoint.revision}
    if as_json:
        sizes = {key: getattr(checkpoint, key) for key in ("layout", "layers", "heads", "d", "p")}
        rest = {"caveats": checkpoint.caveats, "statistics": table.to_dict("records")}
        typer.echo(json.dumps(plain(source | sizes | rest), indent=2))
    elif out is None:
        typer.echo(_text(checkpoint, table))

    def write(rows: "pd.DataFrame", path: Path, *notes: str) -> None:
        write_csv(rows.assign(**source)[[*source, *rows]], path)
        typer.echo("\n".join([f"wrote {len(rows)} row(s) to {path}", *notes]), err=as_json)

    if out:
        write(table, out, *checkpoint.caveats)
    if spectra:
        write(checkpoint.spectra(), spectra)
    if figure:
        write_figure(overview(checkpoint.name, checkpoint.spectra(), table), figure)
        typer.echo(f"wrote {figure}", err=as_json)


def _text(checkpoint: "Checkpoint", table: "pd.DataFrame") -> str:
    """A line a head, between the null and the median over heads."""

    def cells(row: "pd.Series") -> list[str]:
        texts = [f"{row[name]:z.{column.decimals}f}" for name, column in COLUMNS.items()]
        return ["-" if text == "nan" else text for text in texts]

    null = table.filter(like="_null").median().rename(lambda name: name.removesuffix("_null"))
    null["balance"] = null["balance_null"] = float("nan")  # it differs from head to head
    heads = [
        [f"{row['layer']:.0f}", f"{row['head']:.0f}", *cells(row)] for _, row in table.iterrows()
    ]
    rows = [
        ["", "", *(column.top for column in COLUMNS.values())],
        ["layer", "head", *(column.bottom for column in COLUMNS.values())],
        ["null", "", *cells(null)],
        *heads,
        ["median", "", *cells(table.median())],
        ["null", "", *cells(null)],
    ]
    revision = f" at {checkpoint.revision}" if checkpoint.revision else ""
    return "\n".join(
        [
            f"{checkpoint.name}{revision}",
            f"{checkpoint.layout} layout, {checkpoint.layers} layers of {checkpoint.heads} heads, "
            f"d = {checkpoint.d}, p = {checkpoint.p}\n",
            aligned(rows),
            "\nThe null is the mean over products of two variance-matched Gaussian factors.",
            *checkpoint.caveats,
        ]
    )
