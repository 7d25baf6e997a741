# `dataset add --labels` for the FLAIR scans of Tabriz and Catania.
terms: >-
  For research only. Trained on just 15 patients with multiple sclerosis from two centres, so check
  it on your own scans. None of them is from the WMH Segmentation Challenge. Twelve are from MS3SEG,
  labelled in Tabriz, CC BY 4.0: Bashiri Bawil, Shamsi and Shakeri Bavil, arXiv:2506.07123.
  Three are from MSLesSeg, labelled in Catania, and reported as CC BY 4.0: Guarnera et al.,
  Scientific Data, 2025.
