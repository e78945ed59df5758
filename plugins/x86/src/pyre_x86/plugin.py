"""What this plugin adds to Pyre."""
