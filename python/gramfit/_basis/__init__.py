"""The bases, as Python objects."""
