"""PyTorch programs for Pyre. Importing this package does not import PyTorch."""
