"""From folders of files to batches for a network."""
