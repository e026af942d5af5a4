"""What the scripts share: training and resuming, tables, plots and the results files."""
