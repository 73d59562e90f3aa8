"""From a patch that has passed to a pull request: its test, its draft, and whether it is needed."""
