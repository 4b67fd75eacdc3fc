import numpy as np
import pytest

from hdattention.model.files.reading import read_eigenvalues


@pytest.fixture
def read(tmp_path):
    def read(content, name="spectrum.txt"):
        path = tmp_path / name
        if isinstance(content, np.ndarray):
            with path.open("wb") as file:
                np.save(file, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_eigenvalues(path)

    return read
