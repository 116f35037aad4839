#!/bin/sh
# Usage: scripts/demo.sh BUILD
# Finds the fastest plan for datasets/, verifies it, and sets it beside the original model.
set -eu

program=$1/bin/mlp-cache
cache=$1/demo/cache
data=datasets/support_desk
system="You are an online shop's support assistant."
question="My parcel was due on Monday and it still hasn't come. What can I do?"

step() {
    printf '\n== %s\n' "$1"
    shift
    "$program" "$@"
}

step "Building a table and the fastest plan from $data/train.csv (the long step)" \
    build -f "$data/train.csv" --column text --system "$system" --max-new-tokens 40 \
    --fastest -o "$cache" --force
step "Comparing the plan with the original, on new questions" \
    verify --cache "$cache" -f "$data/test.csv" --column text --limit 100 --max-kl 0.012
step "The original model: $question" \
    run --system "$system" --max-new-tokens 40 --question "$question"
step "With the plan: $question" \
    run --cache "$cache" --question "$question"

printf '\nAsk your own:\n  %s run --cache %s --question "Can I return a gift?"\n\n' "$program" "$cache"
"$program" inspect "$cache" | sed -n '/^The fastest plan/,/^Its KL/p'
