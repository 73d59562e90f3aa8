name: torch-bug-kit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.13.0=cpu*
  - cxx-compiler
  - pip
  - pip:
      # conda-forge's Triton would bring CUDA with it. The kit brings ONNX and JupyterLab.
      - triton==3.7.1; sys_platform == "linux"
      - .
