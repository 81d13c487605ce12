"""Compiled arithmetic on flat arrays. Start reading at `passes`; `machine` is the low level."""
