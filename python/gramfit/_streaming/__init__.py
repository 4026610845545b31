"""Data that arrives in parts."""
