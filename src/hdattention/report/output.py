"""Where a report's results go: to Jupyter, or in a script to standard output."""

from collections.abc import Mapping

import IPython.display
from IPython.core.getipython import get_ipython


def display(bundle: Mapping[str, str], metadata: Mapping[str, object]) -> None:
    """Show one output, of which `bundle` has each form by its media type. It may have none."""
    if get_ipython() is not None:
        IPython.display.display(bundle, metadata=metadata, raw=True)
    elif bundle:  # IPython would print every form, pictures included
        print(bundle["text/plain"])
