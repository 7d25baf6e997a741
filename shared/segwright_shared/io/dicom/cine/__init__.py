"""A cine, assembled from breath-holds by where their slices lie in the patient."""
