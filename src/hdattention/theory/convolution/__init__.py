"""The free convolution of the target with noise, and integrals over it."""
