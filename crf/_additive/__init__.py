"""The model without interactions: a sum of one function per column."""
