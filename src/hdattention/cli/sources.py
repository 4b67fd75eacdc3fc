"""Where `fit` gets its samples: from a file of arrays, or from a model that reads documents."""

import unicodedata
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from hdattention.cli.command import (
    Texts,
    Values,
    flag,
    given,
    singles,
    text_of,
    text_option,
    values_option,
)
from hdattention.model.positions import Rotary
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat, when
from hdattention.support.errors import InputError

_values = partial(values_option, "A model's head")
_text = partial(text_option, "A model's head")

DEFAULT_D = 32  # a few pages of text then give about d² samples, which a fit needs
_NEEDED = ("layer", "head", "text")
_OF_A_MODEL = (*_NEEDED, "encoding", "tokens", "d", "basis", "revision", "store")
# Nothing in a file tells one code page from another, and a wrong guess would change its words.
_UNICODE = ["utf_8", "utf_16", "utf_32"]


@dataclass(frozen=True)
class Source:
    """Samples, the `setting` that says where they are from, and what else is known of them."""

    setting: dict[str, object]
    x: Array
    labels: Array
    groups: Array | None = None
    mask: Array | None = None
    basis: Array | None = None
    rotary: Rotary | None = None
    caveats: list[Caveat] = field(default_factory=list)


@dataclass(kw_only=True)
class SourceOptions:
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A .npz file with x, (n, T, d), labels, and perhaps groups and mask; "
            "or a model: a Hugging Face name or a folder.",
        ),
    ]
    # An option has one value, so this takes the rest of `--text *.txt`.
    more_text: Annotated[Texts, typer.Argument(hidden=True, metavar="FILES")] = None
    layer: Annotated[Values, _values("N", "Its layer, from 0.")] = None
    head: Annotated[Values, _values("N", "Its place in the layer, from 0.")] = None
    text: Annotated[
        Texts, _text("FILES", "Plain text for the model to read, a document a file.")
    ] = None
    encoding: Annotated[Texts, _text("NAME", "Of text that is not Unicode, such as cp1252.")] = None
    tokens: Annotated[Values, _values("N", "T, tokens in a window. The default is 4.")] = None
    d: Annotated[
        Values, _values("N", f"Directions of the inputs to keep. The default is {DEFAULT_D}.")
    ] = None
    basis: Annotated[
        Texts, _text("text", "Take them from these documents, not from the fixed passages.")
    ] = None
    revision: Annotated[Texts, _text("NAME", "A branch, tag or commit on the Hub.")] = None
    store: Annotated[Texts, _text("FOLDER", "Keeps the samples for the next run.")] = None

    @property
    def is_of_a_model(self) -> bool:
        return bool(given(self, _NEEDED))

    def input_files(self) -> list[Path]:
        names = [self.data, *self._documents()]
        return [Path(name).expanduser() for name in names]

    def source(self) -> Source:
        if self.is_of_a_model:
            return self._from_model()
        if self.more_text:
            raise InputError(f"fit takes one file or model, not also {self.more_text[0]!r}")
        misplaced = list(map(flag, given(self, _OF_A_MODEL)))
        if misplaced:
            raise InputError(
                f"{misplaced[0]} is for a model, which needs --layer, --head and --text"
            )
        return _read_arrays(self.data)

    def _documents(self) -> list[str]:
        return [*(self.text or []), *(self.more_text or [])]

    def _from_model(self) -> Source:
        from hdattention import pretrained

        missing = [flag(name) for name in _NEEDED if not getattr(self, name)]
        if missing:
            raise InputError(f"a model's head also needs {' and '.join(missing)}")
        options = singles(given(self, ["layer", "head", "tokens", "d", "basis", "store"]))
        names = self._documents()
        texts = [_read_document(name, text_of(self, "encoding")) for name in names]
        model = pretrained.read(self.data, revision=text_of(self, "revision"))
        options.setdefault("d", min(DEFAULT_D, model.d))
        samples = model.samples(text=texts, **options)

        used = {texts[place] for place in np.unique(samples.groups)}
        caveats = [Caveat(sentence, "rotary") for sentence in samples.caveats]
        for name, text in zip(names, texts, strict=True):
            caveats += when(text not in used, "documents", f"{name!r} is too short for a sample.")
        alone = "There is only one document, so the error is not that on a new one."
        caveats += when(len(used) == 1, "documents", alone)
        setting = {
            "data": model.name,
            "revision": model.revision,
            "layer": options["layer"],
            "head": options["head"],
            "tokens": samples.x.shape[1],
            "documents": len(used),
        }
        return Source(
            setting,
            samples.x,
            samples.labels,
            groups=samples.groups if len(used) > 1 else None,
            basis=samples.basis,
            rotary=samples.rotary,
            caveats=caveats,
        )


def _read_arrays(name: str) -> Source:
    """x and labels from a .npz file, named so or in that order, and any groups and mask."""
    advice = (
        "save the samples with numpy.savez(file, x=x, labels=labels), "
        "or give a model --layer, --head and --text"
    )
    try:
        with Path(name).expanduser().open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
            unnamed = [key for key in file if key.startswith("arr_")]
            pair = unnamed if unnamed == ["arr_0", "arr_1"] and "x" not in file else ["x", "labels"]
            if set(pair) <= set(file):
                x, labels = (file[key] for key in pair)
                return Source({"data": name}, x, labels, file.get("groups"), file.get("mask"))
    except Exception as error:  # damaged bytes make zipfile raise errors of almost any class
        raise InputError(f"{name!r} cannot be read as .npz ({error}); {advice}") from None
    raise InputError(f"{name!r} must hold x and labels, not {file.files!s:.80}; {advice}")


def _read_document(name: str, encoding: str | None) -> str:
    """The text of a file, in one form however it was saved: a tokenizer tells the forms apart."""
    from charset_normalizer import from_bytes

    try:
        data = Path(name).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"{name!r} cannot be read: {str(error.strerror).lower()}") from None
    # The sample is one character and may be any, so that only validity counts, and no language.
    encodings = [encoding] if encoding else _UNICODE
    match = from_bytes(data, steps=1, chunk_size=1, threshold=inf, cp_isolation=encodings).best()
    if match is None:
        raise InputError(
            f"{name!r} is not plain text in {encoding or 'Unicode'}: save it as UTF-8, or give "
            "its --encoding, such as cp1252"
        )
    if "\0" in str(match):
        raise InputError(
            f"{name!r} is not plain text, since it has NUL characters: remove them, or if it is "
            "UTF-16, give --encoding utf-16-le"
        )
    text = str(match).replace("\r\n", "\n").replace("\r", "\n").replace("\N{BYTE ORDER MARK}", "")
    return unicodedata.normalize("NFC", text).strip()
