# `train --refit --config` for the bundled `cardiac`.
recipe:
  steps: 20000
  batch_size: 12
  augmentation: {severe_share: 0.08}
