"""From a study to a network's logits, patch by patch."""
