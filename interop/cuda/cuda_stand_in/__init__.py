"""Runs CUDA wheels such as PyTorch's on the stand-in, with no GPU and none of NVIDIA's libraries."""
