"""The files of labelling tools, in and back out: one module for each tool."""
