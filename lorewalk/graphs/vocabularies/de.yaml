# Built-in relations, in the format of a user's wordings file. Walks and probes use each relation's first wording.

related:
  weight: 0.2
  near: {related/related: 1}
  wordings:
    - "{subject} ist verwandt mit {object}."
    - "{subject} hat mit {object} zu tun."
    - "{subject} erinnert an {object}."

synonym:
  - "{subject} ist ein Synonym von {object}."
  - "{subject} bedeutet {object}."
  - "Ein anderes Wort für {subject} ist {object}."

hypernym:
  near: {hypernym/hypernym: 1, hypernym/hypernym/hypernym: 0.7}
  wordings: ["{subject} ist ein {object}.", "{subject} ist eine Art {object}."]

antonym: "{subject} ist das Gegenteil von {object}."
