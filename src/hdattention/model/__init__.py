"""What is learned. Nothing here solves or trains."""
