"""The command line interface: each command parses options, calls the library and sets the exit status."""
