#!/bin/sh
# Installs the Helm chart into a Kubernetes control plane of its own, on loopback. That has no node,
# so pods are admitted but never run. Needs micromamba, openssl and python3.
set -eu
cd "$(dirname "$0")/.."
chart=deploy/helm/cleave
programs=$PWD/build/kubernetes
[ -x "$programs/bin/helm" ] ||
    micromamba create --quiet --yes --prefix "$programs" --override-channels --channel conda-forge \
        etcd kubernetes-server kubernetes-client kubernetes-helm

work=$(mktemp -d)
started=
stop() {
    for process in $started; do
        kill -KILL "$process" 2>/dev/null || true
    done
    wait
    rm -rf "$work"
}
trap stop EXIT
trap 'exit 1' INT TERM

# With an empty environment, no setting of the caller's can lead these to a real cluster.
alone() { env -i HOME="$work" PATH="$programs/bin" "$@"; }
kubectl() { alone kubectl "$@"; }
helm() { alone helm "$@"; }

start() {
    env -i HOME="$work" PATH="$programs/bin" "$@" >"$work/$1.log" 2>&1 &
    started="$! $started"
}

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

eventually() {
    for _ in $(seq 60); do
        "$@" >/dev/null 2>&1 && return
        sleep 1
    done
    tail -n 5 "$work"/*.log >&2
    kubectl get events >&2 || true
    echo "never true: $*" >&2
    exit 1
}

has() { [ "$(kubectl get "$1" --output "jsonpath=$2")" = "$3" ]; }

start_control_plane() {
    etcd=http://127.0.0.1:$(free_port) peer=http://127.0.0.1:$(free_port) port=$(free_port)
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$work/tokens.csv"
    openssl genrsa -out "$work/accounts.key" 2048 2>/dev/null
    start etcd --data-dir "$work/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
        --listen-peer-urls "$peer"
    start kube-apiserver --etcd-servers "$etcd" --cert-dir "$work" --secure-port "$port" \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
        --token-auth-file "$work/tokens.csv" --authorization-mode RBAC \
        --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer cleave \
        --service-account-key-file "$work/accounts.key" \
        --service-account-signing-key-file "$work/accounts.key"
    eventually test -s "$work/apiserver.crt"
    {
        kubectl config set-cluster check --server "https://127.0.0.1:$port" \
            --certificate-authority "$work/apiserver.crt"
        kubectl config set-credentials admin --token "$token"
        kubectl config set-context check --cluster check --user admin
        kubectl config use-context check
    } >/dev/null
    eventually kubectl get --raw /readyz
    start kube-controller-manager --kubeconfig "$work/.kube/config" --secure-port 0 \
        --leader-elect=false \
        --controllers deployment,replicaset,serviceaccount,horizontalpodautoscaling,disruption
}

# Helm lets a misspelt field pass, and kubectl does not.
install() {
    release=$1
    shift
    set -- "$chart" --set stateSecret=state "$@"
    helm lint --quiet --strict "$@"
    helm template "$release" "$@" >"$work/objects.yaml"
    kubectl create --dry-run=server --validate=strict --warnings-as-errors -f "$work/objects.yaml"
    helm upgrade --install "$release" "$@" >/dev/null
}

start_control_plane
kubectl version
helm version --short
kubectl label namespace default pod-security.kubernetes.io/enforce=restricted \
    pod-security.kubernetes.io/warn=restricted

helm template cleave "$chart" 2>&1 | grep -q 'set stateSecret'

# The second pod is the autoscaler's, so it has found its target.
install cleave
eventually has deployment/cleave '{.status.replicas}' 2
eventually has poddisruptionbudget/cleave '{.status.expectedPods}' 2
eventually has service/cleave '{.spec.sessionAffinity} {.spec.externalTrafficPolicy}' 'ClientIP Local'
helm upgrade cleave "$chart" --reuse-values --set autoscaling.minReplicas=3 >/dev/null
eventually has deployment/cleave '{.status.replicas}' 3

install fixed --set autoscaling.enabled=false,replicas=3,service.type=ClusterIP \
    --set models.persistentVolumeClaim.claimName=models --set 'flags={--link,100Mbit}'
eventually has deployment/fixed-cleave '{.status.replicas}' 3

kubectl get deployments,pods,services,horizontalpodautoscalers,poddisruptionbudgets
helm uninstall cleave fixed
echo "The chart passes."
