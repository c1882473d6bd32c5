"""Reading the traces that the PyTorch profiler writes."""
