"""Trace a PyTorch model into an operator graph. No other package imports torch or transformers."""
