"""Choose nodes, join them into simplices, and trim those to the domain."""
