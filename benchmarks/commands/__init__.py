"""Every command and the Python API, timed beside a floor: `python -m benchmarks.commands`."""
