"""Reading many uploads from the command line, here or on a cluster."""
