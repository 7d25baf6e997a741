"""The folder that holds all that Segwright stores."""
