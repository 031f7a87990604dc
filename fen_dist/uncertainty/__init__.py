"""How far the truth may lie from a forecast: quantiles, probabilities and scenarios."""
