"""Growing and cross-validating trees from statistics that the database computes."""
