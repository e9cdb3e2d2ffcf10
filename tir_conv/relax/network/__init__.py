"""Takes a whole model apart into the functions that run it, each in the form that its target wants."""
