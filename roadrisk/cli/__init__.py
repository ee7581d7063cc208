"""The roadrisk command: one module per subcommand."""
