"""What the searcher asks of a trainer."""
