#!/bin/sh
# Usage: scripts/demo.sh BUILD
# Builds a table from datasets/, verifies it, and answers a question with and without it.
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

step "Building a table from $data/train.csv (the long step)" \
    build -f "$data/train.csv" --column text --system "$system" --max-new-tokens 40 \
    -o "$cache" --force
step "Comparing the cached model with the original, on new questions" \
    verify --cache "$cache" -f "$data/test.csv" --column text --limit 100 --min-hit-rate 0.1
step "The original model: $question" \
    run --system "$system" --max-new-tokens 40 --question "$question"
step "With the table: $question" \
    run --cache "$cache" --question "$question"

printf '\nAsk your own:\n  %s run --cache %s --question "Can I return a gift?"\n' "$program" "$cache"
