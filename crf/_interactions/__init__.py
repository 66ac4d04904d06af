"""The interaction test: what each pair of columns adds beyond the main effects of all."""
