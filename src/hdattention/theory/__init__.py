"""State evolution and what follows from it. Never imports `training`."""
