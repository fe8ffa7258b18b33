"""Training on files that each hold one object: to classify them, or to segment them into parts."""
