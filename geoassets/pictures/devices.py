"""Selection of the torch device for the embedding network."""

import sys

import torch

from geoassets.common.errors import UserError

OUT_OF_MEMORY_REASON = "it has too little free memory"


def choose_device(name: str) -> torch.device:
    """Return the device `name`, or raise `UserError` if it fails. "auto" is a working CUDA GPU, or else the CPU."""
    if name == "auto" and not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    try:
        # A GPU that this torch build does not support is reported as available, and fails only when a kernel runs.
        (torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)).sum().item()
    except (RuntimeError, AssertionError) as error:
        if is_out_of_memory(error):
            return fall_back_to_cpu(OUT_OF_MEMORY_REASON)
        cause = str(error).splitlines()[0][:120]
        if name != "auto":
            raise UserError(
                f"city.toml: the installed torch cannot use the device {name!r} ({cause}). "
                'Set device = "auto" under [backbone].'
            ) from None
        return fall_back_to_cpu(f"the installed torch cannot use it ({cause})")
    return device


def fall_back_to_cpu(reason: str) -> torch.device:
    """Print the `reason` for not using the GPU to stderr, and return the CPU device."""
    print(f"Picture features are computed on the CPU instead of the GPU, because {reason}.", file=sys.stderr)
    return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` reports a failed allocation, which cuBLAS, cuDNN and Apple's MPS word differently."""
    message_fragments = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(fragment in str(error) for fragment in message_fragments)
