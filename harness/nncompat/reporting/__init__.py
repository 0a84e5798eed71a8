"""Renderings of a `Results`. None of them knows anything that the file does not hold."""
