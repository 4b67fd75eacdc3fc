"""Minimise a smooth objective. Theory and training both use this."""
