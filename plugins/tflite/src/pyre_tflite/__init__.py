"""The TFLite front end: a table of rules that build TOSA."""
