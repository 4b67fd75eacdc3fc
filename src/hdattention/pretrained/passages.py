"""A fixed English text for the truncation experiment.

A language model wrote these passages for this project, each in a different genre and before any
loss was measured. Their people, places and events are invented.
"""

from importlib.resources import files

_TEXT = files("hdattention.pretrained").joinpath("passages.txt").read_text(encoding="utf-8")
PASSAGES = tuple(" ".join(passage.split()) for passage in _TEXT.split("\n\n"))
