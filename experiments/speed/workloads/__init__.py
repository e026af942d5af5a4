"""The workloads of benchmark.py, and their PyTorch peers."""
