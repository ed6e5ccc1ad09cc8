"""Recommendations for live sessions: the pipeline's kernels feeding the model's ranker."""
