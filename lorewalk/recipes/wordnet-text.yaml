title: WordNet as a graph and as text
graph: wordnet
model: distilbert/distilbert-base-uncased
methods: [facts, walks, text]
minutes: 10
suite: lexical
