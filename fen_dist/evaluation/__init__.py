"""Scores of a trained model, and the reference forecasts that stand beside them."""
