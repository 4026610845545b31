"""Formulas: from their text to our bases and options. It is imported when the first is read."""
