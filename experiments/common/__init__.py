"""What the scripts share: the store of results, sweeps, tables and plots."""
