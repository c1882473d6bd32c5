"""GPUs, links and fabrics, and the load that a collective puts on each link."""
