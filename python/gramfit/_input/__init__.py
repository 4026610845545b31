"""Turns what users pass into what the kernel reads."""
