"""Self-contained HTML pages. `page` and `charts` are the building blocks of every report."""
