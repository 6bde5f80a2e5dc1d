"""Payment standards, limits and audit."""
