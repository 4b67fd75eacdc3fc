"""Fit a head to arrays of the reader's own: checks, the left-out error, and the search."""
