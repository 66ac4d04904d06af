"""What the draws showed: their tally, Eq. 12-13, and pooling."""
