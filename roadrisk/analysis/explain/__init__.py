"""`roadrisk explain`: how much each variable moves each record's probabilities."""
