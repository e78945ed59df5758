"""Finds the step that changes a result, shrinks a program that fails, and saves one that crashes."""
