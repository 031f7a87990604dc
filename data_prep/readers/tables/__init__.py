"""Stations in CSV and Parquet files."""
