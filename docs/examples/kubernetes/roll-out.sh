#!/usr/bin/env bash
# Migrate, recover the packages, and then roll the nodes out. A step that fails stops the rest.
#
#   roll-out.sh FOLDER RELEASE [OPTION OF KUBECTL]...
#
# FOLDER holds a kustomization. RELEASE is the image's tag, and ends the names of the Jobs.
set -euo pipefail

if [[ $# -lt 2 || ! $2 =~ ^[a-z0-9]([a-z0-9.-]{0,38}[a-z0-9])?$ ]]; then
    echo "Usage: $0 FOLDER RELEASE [OPTION OF KUBECTL]..." >&2
    echo "RELEASE has up to 40 lower-case letters, digits, dots and dashes." >&2
    exit 2
fi
folder=$1 release=$2
shift 2
kubectl=(kubectl "$@")
# A Job's name is also its Pod's host name, which should have no dots.
suffix=${release//./-}
rendered=$("${kubectl[@]}" kustomize "$folder" |
    sed -e "s/:unreleased$/:$release/" -e "s/-unreleased$/-$suffix/")

apply() {
    "${kubectl[@]}" apply --selector "$1" --filename - <<<"$rendered"
}

run_job() {
    local job=job/hookrun-$1-$suffix
    local reached='jsonpath={.status.conditions[?(@.status=="True")].type}'
    # A Job runs once, so rolling a release out again needs a new one.
    "${kubectl[@]}" delete "$job" --ignore-not-found
    apply "hookrun/step=$1"
    # `kubectl wait` watches for one condition, and would sit out a failure.
    for ((SECONDS = 0; SECONDS < 660; )); do
        conditions=$("${kubectl[@]}" get "$job" --output "$reached")
        [[ $conditions == *Complete* ]] && return
        [[ $conditions == *Failed* ]] && break
        sleep 1
    done
    echo "$job did not succeed, so the nodes stay as they are. See: kubectl logs $job" >&2
    exit 1
}

apply '!hookrun/step'
run_job migrate
run_job recover
apply hookrun/step=nodes
"${kubectl[@]}" rollout status deployment/hookrun --timeout 600s
