"""Single frames whose road users have 3D labels."""
