"""Writes the chart and the tables of the docs from what the benchmark measured."""
