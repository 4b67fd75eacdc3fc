"""What every layer needs, and none of it mathematics: checks, files, hashes and compilation."""
