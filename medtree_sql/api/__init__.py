"""The public functions. `medtree_sql` exports them by name."""
