#!/usr/bin/env bash
# usage: mpirun.sh RANKS sm|tcp PROGRAM [ARGUMENT...]
# Runs a program on this machine alone, through shared memory or loopback, however few its CPUs.
set -euo pipefail

# Open MPI's sockets need a short path, which a test's own directory does not have.
TMPDIR=$(mktemp -d /tmp/mpi.XXXXXX)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR
export TIDELINE_CACHE_DIR=${TEST_TMPDIR:-$TMPDIR}/kernels
export HOME=${HOME:-$TMPDIR}
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# Its other store maps memory at a fixed address, which ThreadSanitizer does not allow.
export PMIX_MCA_gds=hash

options=(
  --host localhost -n "$1" --map-by :oversubscribe --bind-to none --prtemca plm_ssh_agent false
  --mca pml ob1 --mca btl "self,$2" --mca btl_tcp_if_include lo --mca coll "basic,libnbc,self"
  --mca osc sm --mca mpi_yield_when_idle 1 --mca accelerator null --mca btl_sm_backing_directory "$TMPDIR"
  # A container may forbid reading another process's memory.
  --mca smsc ^cma
  # Its hooks in munmap clash with a sanitizer's.
  --mca memory ^patcher
)
"$TIDELINE_ENV/bin/mpirun" "${options[@]}" "${@:3}"
