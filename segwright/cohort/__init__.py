"""Many studies in one run: finding them, resuming, and the table and page that sum them up."""
