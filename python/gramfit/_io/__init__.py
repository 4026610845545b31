"""Files and pickles."""
