#!/bin/sh
# Classifies one picture on the device alone, split with a server that it starts, and pruned.
set -eu
cd "$(dirname "$0")/.."

work=$(mktemp -d)
mkfifo "$work/ready"
build/cleave serve --listen 127.0.0.1:0 --store "$work/store" >"$work/ready" &
server=$!
trap 'kill $server; wait $server; rm -r "$work"' EXIT
read -r _ _ url <"$work/ready"

show() {
    printf '\n# %s\n' "$1"
    shift
    echo "\$ $*"
    "$@"
}
run="build/cleave run examples/fashion.onnx examples/sample.png"
show "On the device" $run
show "Split: the server gets the layers after the cut" $run --edge "$url" --cut max_pool2d_1
show "Again: the server has kept them" $run --edge "$url" --cut max_pool2d_1
pruned="$work/pruned.onnx.zst"
show "Prune it. With --data it would also be refitted, trained and scored" \
    build/cleave prune examples/fashion.onnx --sparsity 0.7 --output "$pruned"
show "The pruned model" build/cleave run "$pruned" examples/sample.png
