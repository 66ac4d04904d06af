"""What a fit leaves: trees, leaf values, prediction, and the stored form of them all."""
