"""`pyre view`: one page, without scripts, that shows how a program is compiled."""
