"""`make bench AGAINST=COMMIT`: measures two revisions in turn, and compares them."""
