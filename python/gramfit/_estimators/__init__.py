"""The estimators on data in memory."""
