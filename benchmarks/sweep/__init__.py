"""The worst case: random tasks with a known truth, and how far we are behind the best peer."""
