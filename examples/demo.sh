#!/bin/sh
# Classifies one picture on the device alone, and then split with a server that it starts.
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
