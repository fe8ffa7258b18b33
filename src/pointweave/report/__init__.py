"""Pages and pictures. Nothing here needs torch."""
