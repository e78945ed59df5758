"""The TOSA dialect and its passes for Pyre."""
