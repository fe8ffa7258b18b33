"""Running the papers' tables and figures again. `tables` and `results` are free of torch."""
