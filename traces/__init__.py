"""Reading timelines: breakdowns, the critical path, and trace files."""
