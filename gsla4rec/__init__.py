"""Turn click logs into a next-item recommender."""
