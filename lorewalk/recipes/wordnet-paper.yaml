# Table 3 of Hagen (2024). The methods' defaults are the paper's settings.
# One adapter takes a day or more on a CPU; --minutes and --model cut the experiment down.
title: WordNet, as in Hagen (2024)
graph: wordnet
models:
  - distilbert/distilbert-base-uncased
  - google-bert/bert-base-uncased
  - google-bert/bert-large-uncased
  - distilbert/distilroberta-base
  - FacebookAI/roberta-base
  - FacebookAI/roberta-large
  - meta-llama/Meta-Llama-3-8B-Instruct
methods:
  - {method: walks, only_for: masked, corpus: {walks: 258239, length: 6, underscores: true}}
  - {method: triples, only_for: causal, precision: bf16}
epochs: 8
seeds: [0, 1, 2]
control: true
suite: lexical
