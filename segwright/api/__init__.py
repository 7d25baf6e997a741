"""What `import segwright` offers, and the commands call."""
