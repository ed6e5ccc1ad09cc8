"""The network: from a packed batch to session vectors."""
