"""Finds out why a task failed, from its failure callback or its log."""
