# The programs that scripts/bench times cxrsev against. PyTorch has the same LibTorch.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch=2.10=cpu_mkl*
  - timm=1
  - safetensors
  - pydicom=3
  - pillow
  - scikit-learn
  - onnx
  - onnxruntime=1.*=*cpu
  - pip
  - pip:
      - openvino>=2026.0 # Intel's own wheel
