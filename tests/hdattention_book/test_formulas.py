import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdattention_book import formulas


@pytest.mark.parametrize(
    ("text", "typeset"),
    [
        ("The blur, δ = √q̂/m̂.", r"The blur, $\delta = \sqrt{\hat{q}}/\hat{m}$."),
        ("A d × p0 matrix, a target", "A $d × p_0$ matrix, a target"),
        ("mse – ‖Ŝ − S0‖²/d.", r"mse – $\Vert \hat{S} - S_0\Vert ^2/d$."),
        ("(as for S0’s) rank", "(as for $S_0$’s) rank"),
        ("learned (s > δ and ε < 1)", r"learned ($s > \delta $ and $\varepsilon < 1$)"),
        ("the angle base^(−2i/r)", r"the angle ${\text{base}}^{-2i/r}$"),
        ("Tr(S C), λ_min(B)", r"$\operatorname{Tr}(S C)$, $\lambda _{\text{min}}(B)$"),
        ("covariance [[Q, m], [m, q]].", "covariance $[[Q, m], [m, q]]$."),
        ("A run of 5,000 steps at 1e-3 (0.1), weight_decay=0", None),
    ],
)
def test_formulas_are_typeset_and_words_are_not(text, typeset):
    pieces = [f"${formulas.tex(part)}$" if found else part for part, found in formulas.split(text)]
    assert " ".join("".join(pieces).split()) == (typeset or text)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text("aAS0δ=()[]’,. \nthe", max_size=20))
def test_the_pieces_add_up_to_the_text(text):
    assert "".join(piece for piece, _ in formulas.split(text)) == text
