# `train --config` for each training of `benchmarks.lesions`.
recipe:
  steps: 1500
