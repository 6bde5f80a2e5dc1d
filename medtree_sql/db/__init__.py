"""Connecting, running and tracing statements, and removing scratch tables."""
