accelerator: auto  # a CUDA card if it works; or cpu, cuda, mps
