"""A recorded step as a job: its streams, the waits between them, and its collectives."""
