"""Finds the formulas in a docstring's plain text, and writes them in TeX.

Docstrings have their formulas in Unicode, such as "δ = √q̂/m̂", which reads well in an editor and in
`help`. A formula is a run of words that are all symbols, numbers, operators or `_FUNCTIONS`.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

_FUNCTIONS = ("ReLU", "Tr", "Var", "argmin", "log", "max", "min")
_PRODUCTS = ("pd", "Qq", "dt", "dV")  # of two symbols, written without a space
_SIGNS = "=<>+−·×/^_*|()[],.;√‖∇∫∝≈≥≤⪰±⌊⌋…½¼²ᵀ⁻¹₊ℓ𝟙"
_OPERATORS = "=<>+−·×∝≈≥≤⪰"
_ENGLISH = ("a", "A")  # which are symbols only beside an operator
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}
_TEX = {
    "⁻¹": "^{-1}",
    "²": "^2",
    "ᵀ": r"^\top ",
    "₊": "_+",
    "*": "^*",
    "½": r"\frac12 ",
    "¼": r"\frac14 ",
    "‖": r"\Vert ",
    "𝟙": r"\mathbb{1}",
    "…": r"\dots ",
    "−": "-",
}
_SUBSCRIPT = re.compile(r"_([A-Za-z]{2,})")
_NAME = re.compile("[A-Za-z]{2,}")
_HOLDS_A_NAME = "·^⌊"  # a word with one of these is a formula, whatever names it has
_GROUP = r"\(([^()]*)\)"


def split(text: str) -> Iterator[tuple[str, bool]]:
    """The pieces of `text`, which add up to it, each with whether it is a formula."""
    # Each word with the space after it. A possessive is a word of its own.
    words = re.findall(r"’?[^\s’]+\s*|’|\s+", text)
    for is_symbolic, run in groupby(words, _is_symbolic):
        if is_symbolic:
            for clause in _clauses(list(run)):
                yield from _trimmed(clause)
        else:
            yield "".join(run), False


def tex(formula: str) -> str:
    text = unicodedata.normalize("NFD", " ".join(formula.split()))
    text = _NAME.sub(_name, text)
    text = re.sub(r"(?<=[^\W\d_])(\d)", r"_\1", text)  # S0
    text = re.sub(rf"\^{_GROUP}", r"^{\1}", text)
    text = re.sub(r"\^(−?[^\W\d]|\|[^|]*\|)", r"^{\1}", text)
    text = re.sub(rf"√{_GROUP}", r"\\sqrt{\1}", text)
    text = re.sub(r"√(\w[\u0302-\u0304]?)", r"\\sqrt{\1}", text)
    for mark, name in _ACCENTS.items():
        text = re.sub(rf"(\w){mark}", rf"\\{name}{{\1}}", text)
    for sign, command in _TEX.items():
        text = text.replace(sign, command)
    # The book writes ε as \varepsilon, and Greek capitals upright, as TeX does.
    return re.sub("[α-ωΑ-Ω]", _greek, text)


def _name(letters: re.Match[str]) -> str:
    name, is_subscript = letters[0], letters.string[: letters.start()].endswith("_")
    if name in _PRODUCTS:
        return name
    if name in _FUNCTIONS and not is_subscript:
        return rf"\operatorname{{{name}}}"
    return rf"{{\text{{{name}}}}}"


def _greek(letter: re.Match[str]) -> str:
    name = unicodedata.name(letter[0]).split()[-1].lower()
    name = {"lamda": "lambda", "epsilon": "varepsilon"}.get(name, name)
    return f"\\{name.capitalize() if letter[0].isupper() else name} "


def _is_symbolic(word: str) -> bool:
    bare = unicodedata.normalize("NFD", word.strip().removesuffix(":"))
    if not bare or re.match(r"_|[\w.]*\w\.\w+\(|\W*[A-Za-z]{2,}_", bare):  # a name in code
        return False
    bare = _SUBSCRIPT.sub("", bare)
    names = [] if set(bare) & set(_HOLDS_A_NAME) else _NAME.findall(bare)
    others = re.sub("[A-Za-z0-9α-ωΑ-Ω\u0302-\u0304]", "", bare)
    return set(names) <= {*_FUNCTIONS, *_PRODUCTS} and set(others) <= set(_SIGNS)


def _clauses(words: list[str]) -> Iterator[list[str]]:
    """A run of words, cut at each mark of punctuation that is outside its brackets."""
    clause: list[str] = []
    for word in words:
        clause.append(word)
        text = "".join(clause)
        is_closed = _open_brackets(text) <= 0 and text.count("[") <= text.count("]")
        if word.rstrip()[-1] in ",.;:" and is_closed:
            yield clause
            clause = []
    if clause:
        yield clause


def _trimmed(words: list[str]) -> Iterator[tuple[str, bool]]:
    """A clause as its formula, and what belongs to the sentence on either side of it."""
    text = "".join(words)
    start, end = 0, len(text.rstrip().rstrip(",.;:"))
    bare = [word.strip() for word in words]
    if bare[0] in _ENGLISH and (len(bare) == 1 or bare[1][0] not in _OPERATORS):
        start = len(words[0])
    if len(bare) > 1 and bare[-1] in _ENGLISH and bare[-2][-1] not in _OPERATORS:
        end = len("".join(words[:-1]).rstrip())
    inside = text[start:end]
    if _open_brackets(inside) > 0:  # the sentence's own bracket, which closes later
        before, _, after = inside.partition("(")
        yield from split(text[:start] + before)
        yield "(", False
        yield from split(after + text[end:])
    elif _open_brackets(inside) < 0:
        before, _, after = inside.rpartition(")")
        yield from split(text[:start] + before)
        yield ")", False
        yield from split(after + text[end:])
    elif re.search(r"[^\W\d_]", re.sub("|".join(_FUNCTIONS) + r"|\de\d*", "", inside)):
        yield from [(text[:start], False), (inside, True), (text[end:], False)]
    else:  # only numbers
        yield text, False


def _open_brackets(text: str) -> int:
    return text.count("(") - text.count(")")
