import torch

# These networks are tiny, and on a busy machine threads that wait for each other are far slower.
torch.set_num_threads(1)
