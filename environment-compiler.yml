# What the kernel compiler is made of. `./dev` creates it on first use. It cannot be part of
# environment.yml, where PoCL asks for another LLVM, and CUDA's headers for another NVRTC.
name: tideline-compiler
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangdev=22.1
  - llvmdev=22.1
  - zlib=1.3
  - zstd-static=1.5
  # Maths: SLEEF for the CPU, and libdevice for CUDA
  - sleef=3.9
  - cuda-nvvm-tools=12.9
  # ptxas, for cubins that are compiled ahead
  - cuda-nvcc-tools=12.9
  # For CUDA C++. The code of NVRTC 13 runs neither under a CUDA 12 driver nor before Turing.
  - cuda-nvrtc-dev=12.9
