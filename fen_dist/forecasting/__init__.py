"""The model file, and forecasts made from it."""
