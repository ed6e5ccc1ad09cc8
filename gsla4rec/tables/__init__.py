"""A prepared folder's tables: their columns, the manifest, and how to open them."""
