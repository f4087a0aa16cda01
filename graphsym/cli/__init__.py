"""The command line: argument parsing and printing. Commands import their work only when run."""
