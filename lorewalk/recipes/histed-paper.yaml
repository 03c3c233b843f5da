# Table 1 of Hagen (2024). It has been run on small files of the same form, not on EncycNet's own.
title: HistED, as in Hagen (2024)
graph: encycnet
encyclopedia: Meyers
text: meyers-text
language: de
model: deepset/gbert-large
methods:
  - {name: ency, method: text}
  - {name: ency-KG, method: walks, corpus: {walks: 752230, length: 5}}
epochs: 8
control: true
suite: histed

# The paper puts a property's German alias between two names. Its examples confirm the first six.
wordings:
  related term: "{subject} verwandter Begriff {object}."
  hyponym: "{subject} Hyperonym {object}."
  hypernym: "{subject} Hyponym {object}."
  definition: "{subject} Definition {object}."
  synonym: "{subject} Synonym {object}."
  date of birth: "{subject} geboren {object}."
  instance of: "{subject} ist ein {object}."
  mentions: "{subject} verweist auf {object}."
  higher taxon: "{subject} übergeordnetes Taxon {object}."
  genus of: "{subject} Typus {object}."
  taxon author: "{subject} Erstbeschreiber {object}."
  taxon name: "{subject} wissenschaftlicher Name {object}."
  alternative name: "{subject} alternativer Name {object}."
  same as: "{subject} dasselbe wie {object}."
  different from: "{subject} verschieden von {object}."
  translation: "{subject} Übersetzung {object}."
  literal translation: "{subject} wörtliche Übersetzung {object}."
  derived from: "{subject} abgeleitet von {object}."
  origin language: "{subject} Sprache {object}."
  compound: "{subject} Kompositum {object}."
  pronunciation: "{subject} Aussprache {object}."
  example: "{subject} Beispiel {object}."
  facet of: "{subject} Aspekt von {object}."
  section: "{subject} Abschnitt {object}."
  described by source: "{subject} beschrieben in {object}."
  relative: "{subject} verwandt mit {object}."
  significant person: "{subject} bedeutende Person {object}."
  significant place: "{subject} bedeutender Ort {object}."
  affiliation: "{subject} Zugehörigkeit {object}."
