"""Many models at once: sweeps, comparisons, and exports for other tools."""
