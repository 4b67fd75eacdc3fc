import gc
import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

# Imports and figures make objects by the million, and few of them are garbage.
gc.set_threshold(50_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """Read a table of reference numbers. They carry no licence, so they are kept elsewhere."""
    default = Path(__file__).resolve().parents[2] / "shared" / "reference"
    folder = Path(os.environ.get("HDATTENTION_REFERENCE", default))

    def read(name):
        if not (folder / name).exists():
            pytest.skip(f"{name} is not distributed here; set HDATTENTION_REFERENCE to its folder")
        return pd.read_csv(folder / name)

    return read
