"""Jinja templates of generated files."""
