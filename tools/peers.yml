# The frameworks that benchmarks and `./dev test --peers` compare with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - jax=0.10
  - jaxlib=*=cpu*
  - grpcio
  - protobuf
  - pytest
  - transformers=5.17
  - peft=0.18
