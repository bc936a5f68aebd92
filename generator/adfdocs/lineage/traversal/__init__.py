"""Abstract interpretation of a factory, from its triggers through calls, loops and branches, with bound arguments."""
