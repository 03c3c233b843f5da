title: WordNet, as facts
graph: wordnet
model: distilbert/distilbert-base-uncased
minutes: 10
suites: [lexical, facts]
paraphrases: true
