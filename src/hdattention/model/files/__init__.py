"""Eigenvalues and other arrays from a reader's files. What is in doubt is refused, with its line.

`reading` opens a file. If it is text, `text` cleans it and makes a table, `columns` picks the
column of values, and `cells` turns that into numbers.
"""
