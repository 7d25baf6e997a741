# `train --config` for a `cardiac` from ACDC and M&Ms together.
spacing_mm: [null, 1.5, 1.5]
architecture:
  kind: dense
  blocks:
    - [{filters: 16, kernel: [3, 3]}]
    - [{filters: 32, kernel: [3, 3]}, {filters: 32, kernel: [3, 3]}]
    - [{filters: 48, kernel: [3, 3]}, {filters: 48, kernel: [3, 3]}]
    - [{filters: 64, kernel: [3, 3]}, {filters: 64, kernel: [3, 3]}]
    - [{filters: 96, kernel: [3, 3]}, {filters: 96, kernel: [3, 3]}]
    - [{filters: 64, kernel: [3, 3]}]
    - [{filters: 48, kernel: [3, 3]}]
    - [{filters: 32, kernel: [3, 3]}]
    - [{filters: 8, kernel: [3, 3]}]
  poolings: [max, max, max, max]
  head_kernel: [1, 1]
  skips: true
  activation: relu
  bilinear: false
recipe:
  steps: 22000
  batch_size: 12
  learning_rate: 0.005
  augmentation: {severe_share: 0.08}
