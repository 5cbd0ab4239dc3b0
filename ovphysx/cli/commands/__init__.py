"""The subcommands of `ovphysx`."""
