"""How accurate a run is, beside the baselines."""
