"""From a store to batches: choosing, ordering, sharing out and loading windows."""
