"""`roadrisk score`: from predictions that were made elsewhere to the predictions table, and its report."""
