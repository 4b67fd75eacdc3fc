"""Errors, files and compilation: what every layer needs, and none of it mathematics."""
