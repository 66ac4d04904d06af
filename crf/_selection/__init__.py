"""Choose the columns that matter alone or in a pair: their scores, and how many to keep."""
