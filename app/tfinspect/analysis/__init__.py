"""Model to answers. Pure functions, shared by the commands and the pages."""
