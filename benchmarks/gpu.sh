#!/usr/bin/env bash
# The CUDA tests and the GPU benchmark, in under ten minutes and with no network. docs/gpu.md says what it needs.
# Usage: gpu.sh [--rehearse] [kernels] [benchmark] [networks] [training]
set -uo pipefail
cd "$(dirname "$0")/.." || exit
python=${PYTHON:-python3} out=${OUT:-runs/gpu} status=0 sizes=()
export PYTHONPATH=$PWD/src PYTHONUNBUFFERED=1
mkdir -p "$out" || exit

if [[ ${1:-} == --rehearse ]]; then
    shift
    export CUDA_VISIBLE_DEVICES='' TRITON_INTERPRET=1
    sizes=(--batch 2 --points 32 --run 1 --compiler eager --precision fp32)
elif ! "$python" -c 'import torch; raise SystemExit(not torch.cuda.is_available())'; then
    echo "$python sees no CUDA GPU. To try the script without one, give --rehearse." >&2
    exit 1
fi
parts=${*:-kernels benchmark networks training}
for name in $parts; do
    [[ $name =~ ^(kernels|benchmark|networks|training)$ ]] || { echo "There is no part called $name." >&2 && exit 2; }
done

if compgen -G '.whl/*.whl' >/dev/null; then
    site=$(mktemp -d)
    trap 'rm -r "$site"' EXIT
    "$python" -m pip install --quiet --no-index --no-deps --no-compile --target "$site" .whl/*.whl
    PYTHONPATH+=:$site
fi
{ nvidia-smi; "$python" -V; "$python" -m pip list; } >"$out/machine.txt" 2>&1
: >"$out/summary.txt"

# Each part may use its own seconds, and what those before it left over.
deadline=0
part() {
    local name=$1 verdict began=$SECONDS
    deadline=$((deadline + $2))
    [[ " $parts " == *" $name "* ]] || return 0
    local left=$((deadline - SECONDS))
    local command=(-m pytest -v --tb=short --show-capture=no --confcutdir tests/gpu "tests/gpu/test_$name.py")
    [[ $name == benchmark ]] && command=(benchmarks/gpu.py --seconds $((left - 15)) --out "$out" "${sizes[@]}")
    # On an interrupt, pytest still reports the failures so far.
    timeout --signal INT --kill-after 5 "$left" "$python" "${command[@]}" >"$out/$name.txt" 2>&1
    case $? in
        0) verdict=passed ;;
        124 | 137) verdict='ran out of time' status=1 ;;
        *) verdict=failed status=1 ;;
    esac
    tail -n 15 "$out/$name.txt"
    echo "$name: $verdict after $((SECONDS - began)) s" >>"$out/summary.txt"
}

part kernels 110
part benchmark 270
part networks 70
part training 120
echo && cat "$out/summary.txt"
exit $status
