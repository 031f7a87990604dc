"""The command line: arguments, presets, default folders, help and the exit status."""
