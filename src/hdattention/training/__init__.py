"""Training at finite d. Nothing here uses the theory, which is what makes agreement evidence."""
