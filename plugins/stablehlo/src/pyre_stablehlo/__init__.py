"""The StableHLO and CHLO dialects for Pyre."""
