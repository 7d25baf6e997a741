"""Results as DICOM objects that join their study."""
