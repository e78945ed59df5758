"""Factorizations of stacks of matrices, which have the shape (batch, m, n).

A loop takes a panel of a few rows or columns at a time. Within it, each step computes one of them from those before, by
products with vectors; masks stand in for the part that is left. The panel then updates the rest by matrix products.
"""
