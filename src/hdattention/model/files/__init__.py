"""Eigenvalues and other arrays from a reader's files. Nothing is ever unpickled.

`reading` tells a NumPy file from text, and `numpy_files` reads the first. Text takes four steps:

1. `cleaning` leaves numbered lines, without comments or the decoration of printed numbers;
2. `text` sets the titles aside, and splits the rest into cells with `pandas.read_csv`;
3. `columns` chooses the one column or row that holds the values;
4. `cells` turns these into numbers.

Text that is damaged or has two readings is refused, with its line. No step guesses.
"""
