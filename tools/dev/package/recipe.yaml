# The conda package, for `./dev conda-package`. It holds Tideline's own files of an installed tree,
# and takes most of the tree's other libraries from conda-forge. oneTBB and the Level Zero loader
# come from the tree, since conda-forge's do not load beside the libstdc++ of GCC 12.
package:
  name: tideline
  version: ${{ env.get("TIDELINE_VERSION") }}

build:
  python:
    # The module uses the stable ABI. The installer moves it to the environment's site-packages.
    version_independent: true
  script:
    env:
      TREE: ${{ env.get("TIDELINE_TREE") }}
      PATCHELF: ${{ env.get("TIDELINE_ENV") }}/bin/patchelf
    content:
      - cp "$TREE/share/tideline/LICENSE" .
      - cd "$TREE"
      - cp -a --parents bin include libexec lib/libtideline*.so* lib/pkgconfig lib/cmake "$PREFIX"
      - install -D -t "$PREFIX/lib/tideline" lib/libtbb* lib/libze_*
      - cp -a lib/python/tideline "$SP_DIR"
      - cd "$PREFIX"
      - $PATCHELF --force-rpath --set-rpath '$ORIGIN:$ORIGIN/..' lib/tideline/*
      - $PATCHELF --force-rpath --set-rpath '$ORIGIN/../lib/tideline:$ORIGIN/../lib' bin/tideline lib/libtideline.so
      - $PATCHELF --force-rpath --set-rpath '$ORIGIN/../../..' "$SP_DIR/tideline/_core.abi3.so"

requirements:
  host:
    - python 3.12.*
  ignore_run_exports:
    from_package:
      - python
  # What environment.yml builds against, in the ranges that keep each library's ABI.
  run:
    - __glibc >=2.28
    - libgcc >=14
    - libstdcxx >=14
    - fmt >=12.1,<12.2
    - xxhash >=0.8,<0.9
    - sleef >=3.9,<4
    - python >=3.12
    - numpy >=2.1
    # For CUDA C++. The solver takes a version that suits the machine's driver.
    - cuda-nvrtc >=12.9,<14
  run_constraints:
    # A process has one of each, so the environment's other packages may get the copies above.
    - tbb >=2022.3,<2022.4
    - level-zero >=1.33.1,<1.34
    # Only the library for MPI needs it.
    - openmpi >=5.0,<6
  run_exports:
    - ${{ pin_subpackage("tideline", upper_bound="x.x") }}

about:
  summary: Task graphs across CPUs, Intel GPUs and NVIDIA GPUs
  license: Apache-2.0 AND MIT
  license_file: LICENSE
