"""Compiled twins of the work on each sample. They add nothing but speed, and need not be read.

Kernels write into arrays that they are given: returning one costs more than a small kernel.
"""
