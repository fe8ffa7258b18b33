"""Training on whole scans."""
