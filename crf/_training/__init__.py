"""From settings and a read table to a model."""
