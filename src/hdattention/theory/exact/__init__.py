"""The prior side of state evolution, a file for each kind of student: from the hats to Ŝ."""
