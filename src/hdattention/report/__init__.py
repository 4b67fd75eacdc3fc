"""What a chapter calls to save its figures, glue its numbers and check its claims."""

from hdattention.support.errors import require

require("IPython", "book")

from hdattention.report.chapter import Report  # noqa: E402
from hdattention.report.statistics import cdf_gap, compare, summarize  # noqa: E402

__all__ = ["Report", "cdf_gap", "compare", "summarize"]
