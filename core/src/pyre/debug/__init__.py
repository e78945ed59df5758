"""Finds where a program goes wrong, and where its time goes."""
