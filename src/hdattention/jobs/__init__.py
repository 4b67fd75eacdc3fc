"""Run a grid of tasks in parallel and keep each result. Nothing here knows what a task computes."""
