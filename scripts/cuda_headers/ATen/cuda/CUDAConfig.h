// Replaces a header that only a CUDA build of LibTorch has, for scripts/compile-cuda and scripts/lint.
// LibTorch's NVRTC headers, such as ATen/cuda/jiterator.h, include it.
#pragma once

#define AT_ROCM_ENABLED() 0
