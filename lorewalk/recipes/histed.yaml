title: HistED, from Meyers' tables, a German wordnet and OpenThesaurus
graph: [meyers-tables, german-wordnet, openthesaurus]
language: de
model: deepset/gbert-base
minutes: 18
control: true
suite: histed
sample: 3000
