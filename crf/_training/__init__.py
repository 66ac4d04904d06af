"""From settings and a read table to a model. `pipeline.py` lists the stages."""
