"""The models and generated programs that the suites are made of."""
