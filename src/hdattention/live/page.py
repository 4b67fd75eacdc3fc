"""Where the calls of a page arrive. `book/python/worker.js` passes them on, as JSON."""

import json
from collections.abc import Callable

from hdattention.live import cells, laboratory
from hdattention.live.data import Data
from hdattention.support.errors import ConvergenceError, InputError


def answer(name: str, arguments: str, post: Callable[[str], None]) -> str:
    """The result of one call, or its `error` in words. News on the way goes to `post`."""

    def send(news: Data) -> None:
        post(json.dumps(news, allow_nan=False))

    given = json.loads(arguments)
    try:
        if name == "solve":
            result = laboratory.solve(**given)
        elif name == "train":
            result = laboratory.train(**given, send=send)
        else:
            result = cells.run(**given, send=send)
        return json.dumps(result, allow_nan=False)
    except (InputError, ConvergenceError) as error:
        return json.dumps({"error": str(error)})
    except Exception as error:
        return json.dumps({"error": f"{type(error).__name__}: {error}"})
