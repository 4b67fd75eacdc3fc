"""Figures that the reader of a chapter's page can move, each with a static picture."""

from hdattention.live.chapters import emergence, histograms

__all__ = ["emergence", "histograms"]
