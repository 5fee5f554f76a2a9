# The conda package, for `./dev conda-package`. It holds Tideline's own files of an installed tree,
# and takes the tree's other libraries from conda-forge.
package:
  name: tideline
  version: ${{ env.get("TIDELINE_VERSION") }}

build:
  script:
    env:
      TREE: ${{ env.get("TIDELINE_TREE") }}
    content:
      - cp "$TREE/share/tideline/LICENSE" .
      - cd "$TREE"
      - cp -a --parents bin include lib/libtideline*.so* lib/pkgconfig lib/cmake "$PREFIX"

requirements:
  # What environment.yml builds against, in the ranges that keep each library's ABI.
  run:
    - __glibc >=2.28
    - libgcc >=14
    - libstdcxx >=14
    - tbb >=2022.3
    - fmt >=12.1,<12.2
    - libboost >=1.91,<1.92
    - xxhash >=0.8,<0.9
    - level-zero >=1.33.1,<2
    - cuda-nvrtc >=13.0,<14
  # Only the library for MPI needs it.
  run_constraints:
    - openmpi >=5.0,<6
  run_exports:
    - ${{ pin_subpackage("tideline", upper_bound="x.x") }}

about:
  summary: Task graphs across CPUs, Intel GPUs and NVIDIA GPUs
  license: Apache-2.0
  license_file: LICENSE
