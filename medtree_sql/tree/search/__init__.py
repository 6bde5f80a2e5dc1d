"""Split rules. Each searches all nodes of a level at once, from sums by node and value."""
