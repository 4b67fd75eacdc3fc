"""A passage as the pieces that a model reads, each made whole by the model's own tokenizer."""

import numpy as np
from tokenizers import Tokenizer

from hdattention.pretrained.files import Files
from hdattention.pretrained.names import TOKENIZER, one_line
from hdattention.support.errors import InputError, check_integer


class Cutter:
    """The tokenizer in `files`, whatever padding and truncation it was saved with."""

    def __init__(self, files: Files) -> None:
        path = files.need(TOKENIZER)
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(f"{files}: cannot read {TOKENIZER}: {one_line(error)}") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._files = files

    def pieces(self, text: str, length: int, words: int) -> list[np.ndarray]:
        """The tokens of `text`, at most `length` at a time, for a model that knows so many `words`.

        Each piece has the tokens that open and close a text, such as BOS, or [CLS] and [SEP]. A
        text that has no tokens of its own has no pieces.
        """
        room = length - self._tokenizer.num_special_tokens_to_add(is_pair=False)
        if room < 1:
            raise InputError(f"{self._files}: its special tokens fill a piece of {length} tokens")
        try:
            own = self._tokenizer.encode(text, add_special_tokens=False)
        except Exception as error:  # as from a vocabulary without a token for unknown words
            raise InputError(
                f"{self._files}: {TOKENIZER} cannot read {text!r:.40}: {one_line(error)}"
            ) from error
        if not own.ids:
            return []
        own.truncate(room)
        first = self._tokenizer.post_process(own)
        pieces = [np.array(piece.ids) for piece in (first, *first.overflowing)]
        check_integer(f"a token from {TOKENIZER}", max(map(np.max, pieces)), 0, words - 1)
        return pieces
