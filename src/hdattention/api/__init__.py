"""The functions that a reader calls. This is where theory and training meet."""
