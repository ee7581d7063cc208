"""`roadrisk audit`: checks on a finished run, each of which gives a finding with its evidence."""
