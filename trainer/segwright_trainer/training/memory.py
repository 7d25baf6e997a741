"""How many voxels a network can take at once in this machine's memory."""

import torch

from segwright_inference.runtimes.resources import memory_bytes
from segwright_shared.models.architecture import Architecture

RESERVED_BYTES = 2**29
"""For the interpreter and its libraries, or for CUDA's context."""
BYTES_PER_FEATURE = 12
"""A float, and twice that for its gradient, the batch and the gaps in the heap."""


def fitting_voxels(architecture: Architecture, device: torch.device) -> float:
    """From the limit and not from what is free, so that a busy day does not change the batches."""
    if device.type == "cuda":
        limit = torch.cuda.get_device_properties(device).total_memory
    else:
        limit = memory_bytes()
    return (0.8 * limit - RESERVED_BYTES) / (BYTES_PER_FEATURE * architecture.features_per_voxel)


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch and oneDNN raise a plain RuntimeError."""
    signs = ("DefaultCPUAllocator", "std::bad_alloc", "could not create a primitive")
    is_named = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return is_named or isinstance(error, MemoryError | torch.OutOfMemoryError)
