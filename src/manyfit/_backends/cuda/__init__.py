"""The CUDA back end: a group is a block, compiled by NVRTC."""
