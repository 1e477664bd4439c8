#!/bin/sh
# Runs `cleave compare` from a network namespace whose link tc limits to RATE. A relay on this side
# passes it on to the server's loopback, and adds a round trip of 20 ms. Needs root.
#
#   bench/tc_link.sh RATE SHARE MODEL INPUT... [compare's options]
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
rate=$1
shift
space=cleave-$$

ip netns add "$space"
trap 'ip netns delete "$space"' EXIT
ip link add "cl$$" type veth peer name device netns "$space"
ip address add 198.18.0.1/30 dev "cl$$"
ip link set "cl$$" up
ip -n "$space" address add 198.18.0.2/30 dev device
ip -n "$space" link set device up
ip -n "$space" link set lo up
tc -n "$space" qdisc add dev device root tbf rate "$rate" burst 4kb latency 400ms
tc qdisc add dev "cl$$" root tbf rate "$rate" burst 4kb latency 400ms

"$root/.venv/bin/python" "$root/bench/tc_link.py" "$space" 198.18.0.1 "$@"
