"""From the readers' pieces to trajectories: grouping, alignment, the schema and the splits."""
