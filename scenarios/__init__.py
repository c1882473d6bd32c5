"""The scenario file: its schema, units, loader and errors."""
