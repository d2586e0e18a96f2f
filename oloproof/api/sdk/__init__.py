"""The functions and results that `import oloproof` offers."""
