"""One file per dataset, named as --dataset names it."""
