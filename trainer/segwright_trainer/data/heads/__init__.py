"""Make brain scans look like other centres' and other patients'. Air is 0, and brain is 1."""
