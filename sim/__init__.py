"""Programs, and the SimPy engine that runs them on a cluster."""
