"""Speed and accuracy benchmarks against other libraries. `python -m benchmarks --help` lists them."""
