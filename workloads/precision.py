"""Number formats and their sizes."""

ACTIVATION_BYTES = 2
BYTES = {"fp32": 4.0, "bf16": 2.0, "fp16": 2.0}
