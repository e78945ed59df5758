"""The dialects, a module or a folder for each, and what they are defined with."""
