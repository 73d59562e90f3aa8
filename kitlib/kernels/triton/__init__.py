"""One module per operator: its Triton kernel, and the function that launches it."""

from kitlib.kernels.triton_runtime import require_triton

require_triton()
