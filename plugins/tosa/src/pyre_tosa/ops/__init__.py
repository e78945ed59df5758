"""The ops of TOSA 1.0, by the chapters of its specification."""
