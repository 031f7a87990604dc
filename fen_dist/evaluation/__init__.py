"""Every metric, and every reference forecast that a model is set beside."""
