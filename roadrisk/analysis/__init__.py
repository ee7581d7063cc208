"""Questions about finished runs: audits, comparisons, sweeps, explanations and anyone's scores."""
