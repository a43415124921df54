"""`highdraw simulate`: the server's policies in worlds whose truth is known."""
