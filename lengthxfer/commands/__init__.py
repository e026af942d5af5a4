"""What each subcommand of `lengthxfer` does, once `cli.py` has parsed its flags. Internal."""
