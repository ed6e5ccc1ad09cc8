"""From the modules of `model` to ranked items: retrieval, shortlists and their features."""
