"""Nodes, split rules, pruning and the model file. No I/O."""
