"""The names of a checkpoint's files, and how a name from inside one is shown."""

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
ADAPTER = "adapter_config.json"
TOKENIZER = "tokenizer.json"

_LONGEST_LINE = 200


def one_line(value: object) -> str:
    """Text from a file or a server, cut to one short printable line."""
    printable = "".join(c if c.isprintable() else " " for c in str(value))
    return " ".join(printable.split())[:_LONGEST_LINE]
