"""Expert layers: where tokens go, and how they get there."""
