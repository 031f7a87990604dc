"""All settings in one place: their keys, their checks and their YAML files."""
