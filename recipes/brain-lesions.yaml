# `train --config` for the bundled `brain-lesions`: each of its folds.
recipe:
  steps: 1500
