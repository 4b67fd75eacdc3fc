"""Target spectra, and their free convolution with a semicircle."""
