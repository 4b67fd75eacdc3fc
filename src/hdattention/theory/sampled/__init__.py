"""The theory of any student: it is trained against a few noisy matrices in place of samples."""
