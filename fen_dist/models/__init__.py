"""Forecasting models. Each maps a batch's `Inputs` to a `Forecast`."""
