from types import SimpleNamespace

import numpy as np
from threadpoolctl import threadpool_limits

from hdattention.publish.sources import Chapter


def test_the_chapters_real_tokens_do_not_depend_on_the_number_of_threads():
    """The store knows them by their bits, and a build and a lone figure use different numbers."""
    cells = [cell.source for cell in Chapter("real_transformers").code]
    imports = next(cell for cell in cells if "import numpy" in cell).partition("os.environ")[0]
    projection = next(cell for cell in cells if "gpt.embeddings()" in cell)
    table = np.random.default_rng(0).standard_normal((2000, 768), np.float32)

    def tokens(threads):
        gpt = SimpleNamespace(d=768, embeddings=lambda: table)
        namespace = {"gpt": gpt, "seed": 0, "token_d": 100}
        with threadpool_limits(threads):
            exec(imports + projection, namespace)
        return namespace["real"]

    assert tokens(1) == tokens(2)
