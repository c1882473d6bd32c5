"""Model architectures: from a preset, a Hugging Face config or the scenario's own keys."""
