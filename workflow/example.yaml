files: [tickets.csv]
output: cache # a table set of the same name is replaced, and others stay
# work: cache.work # captures, fits, logs/, pack.json and verify.json; delete it when you are done
# program: mlp-cache
shards: 4 # jobs of collect
layer_groups: 4 # jobs of fit

# Each stage's flags: `max_new_tokens: 40` stands for --max-new-tokens 40, and `raw: true` for --raw.
# `fit` gets the `budget` of `pack`; with a `total_budget`, give it a layer's share.
collect:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  column: text
  system: You are a bank's support assistant.
  max_new_tokens: 40
pack:
  tau: 0.001
  budget: 32MiB
verify:
  min_hit_rate: 0.1
