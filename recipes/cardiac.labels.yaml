# `dataset add --labels` for a `cardiac` from ACDC and M&Ms together.
terms: >-
  For research only, and not for commercial use. Trained on two public datasets, and work that uses
  it must cite both. ACDC was labelled at the University Hospital of Dijon, published with CREATIS,
  and is reported as CC BY-NC-SA 4.0: O. Bernard et al., IEEE Transactions on Medical Imaging
  37(11), 2018, doi:10.1109/TMI.2018.2837502. M&Ms was labelled at its own centres, and is open for
  research: V. M. Campello et al., IEEE Transactions on Medical Imaging 40(12), 2021,
  doi:10.1109/TMI.2021.3090082.
