"""Voxels in patient coordinates, and moving them between grids."""
