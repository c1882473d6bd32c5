"""Fitted constants. Each module's class has a YAML file of the same name, with values for the measured GPUs."""
