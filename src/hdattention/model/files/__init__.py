"""Reading a target's eigenvalues from a file."""
