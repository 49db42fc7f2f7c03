"""What changed between two scans of one tracer: lesions in a body, and clusters in a brain."""
