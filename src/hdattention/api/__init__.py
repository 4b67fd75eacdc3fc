"""What joins theory and training: runs, grids, message passing and the store."""
