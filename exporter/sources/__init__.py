"""Where facts come from. Nothing here decides what is wrong."""
