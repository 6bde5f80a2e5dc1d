"""SQL text: dialects, templates and conditions. Needs no connection."""
