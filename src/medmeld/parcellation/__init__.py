"""The regions of a brain, from a template that is bent to its T1."""
