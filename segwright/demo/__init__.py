"""The whole job on synthetic scans."""
