# `train --refit --config` for the bundled `brain-lesions`.
recipe:
  steps: 4000
