"""What `align`, `check`, `trace` and `explain` give, as HTML and as text."""
