"""Containers in and out."""
