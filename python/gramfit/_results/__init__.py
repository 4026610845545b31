"""Presents what the estimators return."""
