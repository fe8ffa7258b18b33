"""From a cloud to what a network sees, and back to every point."""
