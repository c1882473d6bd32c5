"""From a model and a layout, or from a list of tasks, to a program for each rank."""
