"""Large jobs: the globe, a million nodes, many trajectories and long tables."""
