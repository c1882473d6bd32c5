"""A discrete-event simulator of a GPU cluster training a large model."""
