"""Whole experiments as YAML files: a graph, models, methods and suites."""
