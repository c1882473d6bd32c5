"""A training step: stages of layers, run in a schedule's order, with gradient reduction and the optimizer."""
