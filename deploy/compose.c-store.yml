# Lets a PACS send by C-STORE; docs/pacs.md has the steps.
#   SEGWRIGHT_DICOM_BIND: this machine's address on the PACS's network
services:
  gateway:
    ports:
      - "${SEGWRIGHT_DICOM_BIND:?the address that the PACS reaches this machine at}:${SEGWRIGHT_DICOM_PORT:-11112}:11112"
