# `train --from cardiac --config` for the bundled `cardiac`: a second stage, and the refit.
recipe:
  steps: 20000
  batch_size: 12
  augmentation: {severe_share: 0.08}
