"""From a read table to the float32 matrix that the trees see, and the numbering of pairs."""
