"""The dialect `nn` for Pyre."""
