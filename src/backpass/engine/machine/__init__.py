"""Compiling, memory, vector instructions and threads. Nothing here knows about networks."""
