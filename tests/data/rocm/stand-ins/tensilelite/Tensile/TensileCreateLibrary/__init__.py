"""Its command line is in __main__."""
