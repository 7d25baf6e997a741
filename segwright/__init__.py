"""Search for, train and serve segmentation networks for medical images."""
