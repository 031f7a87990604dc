"""P1 finite elements on simplices, in feature-first tensors."""
