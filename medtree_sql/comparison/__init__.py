"""Comparing algorithms over sample sizes and repeated train/test splits."""
