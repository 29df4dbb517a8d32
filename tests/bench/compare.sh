#!/usr/bin/env bash
# Runs the benchmarks beside their peers, in turns, and prints the median and the range of each.
# usage: compare.sh BUILD STARPU [local] [ranks] [gpu] [memory]
# STARPU is a folder with StarPU's versions of the `local` and `ranks` programs, or "-" for none.
# RUNS defaults to 5.
set -euo pipefail
ours=$1/tests/bench examples=$1/examples theirs=$2
shift 2
cores=$(nproc)
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader
export SIDUS_STORE_MODELS=off
# Without GETBIND, StarPU 1.3 puts the threads of every rank on the same cores.
export STARPU_SILENT=1 STARPU_NOPENCL=0 STARPU_WORKERS_GETBIND=1
pair="mpirun -np 2 --map-by slot:PE=$((cores >= 8 ? 4 : 1))"

# row TITLE NAME=COMMAND...: each command prints "name value unit".
row() {
  local title=$1 entry run
  local -A results=()
  shift
  for entry; do
    shift
    [[ $theirs == - && $entry == StarPU=* ]] || set -- "$@" "$entry"
  done
  for ((run = 0; run < ${RUNS:-5}; run++)); do
    for entry; do results[${entry%%=*}]+=$(bash -c "${entry#*=}" </dev/null | tail -n 1)$'\n'; done
  done
  printf '%-26s' "$title"
  for entry; do
    printf '%s' "${results[${entry%%=*}]}" | sort -k2,2g | awk -v name="${entry%%=*}" \
      '{ v[NR] = $2; unit = $3 } END { printf "  %s %s %s (%s to %s)", name, v[int((NR + 1) / 2)], unit, v[1], v[NR] }'
  done
  echo
}

for part; do
  case $part in
    local)
      export STARPU_NCUDA=0
      for probe in empty chain stencil metg; do
        row "$probe, 1 worker" "Sidus=STARPU_NCPU=1 $ours/local $probe" "StarPU=STARPU_NCPU=1 $theirs/local $probe"
        ((cores > 4)) || continue
        row "$probe, 4 workers" "Sidus=STARPU_NCPU=4 $ours/local $probe" "StarPU=STARPU_NCPU=4 $theirs/local $probe"
        row "$probe, $((cores - 1)) workers" "Sidus=STARPU_NCPU=$((cores - 1)) $ours/local $probe"
      done
      for probe in pending startup idle; do
        row "$probe, 4 workers" "Sidus=STARPU_NCPU=4 $ours/local $probe" "StarPU=STARPU_NCPU=4 $theirs/local $probe"
      done
      ;;
    ranks)
      export STARPU_NCUDA=0
      launch="STARPU_NCPU=$((cores >= 8 ? 2 : 1)) $pair"
      for probe in ring bandwidth flood stencil; do
        floor=()
        [[ $probe == flood || $probe == stencil ]] || floor=("MPI=$launch $ours/ranks raw-$probe")
        row "$probe, 2 ranks" "Sidus=$launch $ours/ranks $probe" "StarPU=$launch $theirs/ranks $probe" "${floor[@]}"
      done
      ;;
    gpu)
      unset STARPU_NCUDA
      row "GPU chain" "Sidus=$ours/gpu chain" "CUDA=$ours/gpu raw-chain"
      row "GPU ring, one word" "Sidus=$pair $ours/gpu ring" "CUDA=$pair $ours/gpu raw-ring"
      row "GPU ring, 16 MiB" "Sidus=$pair $ours/gpu ring 50 2097152" "CUDA=$pair $ours/gpu raw-ring 50 2097152"
      row "GPU Cholesky 32768" "tile-2048=$ours/gpu cholesky" "tile-512=$ours/gpu cholesky 32768 512" \
        "cuSOLVER=$ours/gpu raw-cholesky"
      ;;
    memory)
      unset STARPU_NCUDA
      row "copies to the GPU" "reclaim-CUDA=$examples/reclaim --device cuda" \
        "reclaim-OpenCL=$examples/reclaim --device opencl" "plain=$ours/gpu raw-copy"
      row "GPU Cholesky in 2 GiB" "Sidus=SIDUS_CUDA_MEMORY=2G $ours/gpu cholesky" "cuSOLVER=$ours/gpu raw-cholesky"
      dense="$examples/solve --dense 32768" seconds="| grep -o '^factorisation: [0-9.]* s'"
      row "solve --dense 32768" "both=$dense $seconds" "GPU=$dense --only gpu $seconds" "CPUs=$dense --only cpu $seconds"
      ;;
    *)
      echo "compare: \"$part\" is not local, ranks, gpu or memory" >&2
      exit 2
      ;;
  esac
done
