"""What CAP-DATA and DADA-2000 share: folders, window lists, sheets, and the join between them."""
