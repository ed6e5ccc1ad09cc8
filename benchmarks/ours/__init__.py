"""Our side of each comparison. Each function answers with its `seconds` and the `work` done."""
