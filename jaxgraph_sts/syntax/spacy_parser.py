"""spaCy's `en_core_web_sm`, the second paper's parser, as a source of tags and dependencies."""

from collections.abc import Sequence

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.syntax.parse import Parse

MODEL = "en_core_web_sm"
# The nearest universal relation to each label that is not one. The trees stay spaCy's: a preposition heads its noun.
_RELATIONS = {
    "ROOT": "root",
    "acomp": "xcomp",
    "agent": "obl:agent",
    "attr": "xcomp",
    "auxpass": "aux:pass",
    "csubjpass": "csubj:pass",
    "dative": "iobj",
    "dobj": "obj",
    "intj": "discourse",
    "neg": "advmod",
    "npadvmod": "obl",
    "nsubjpass": "nsubj:pass",
    "oprd": "xcomp",
    "pcomp": "advcl",
    "pobj": "obl",
    "poss": "nmod:poss",
    "preconj": "cc",
    "predet": "det",
    "prep": "case",
    "prt": "compound:prt",
    "quantmod": "advmod",
    "relcl": "acl:relcl",
}


class SpacyParser:
    """spaCy's tagger and dependency parser, with its labels mapped to universal relations."""

    def __init__(self) -> None:
        try:
            import spacy

            self._pipeline = spacy.load(MODEL, exclude=["ner", "lemmatizer"])
        except (ImportError, OSError):
            raise InputError(
                f'--parser spacy needs: pip install "jaxgraph-sts[spacy]" && python -m spacy download {MODEL}'
            ) from None
        self.version = self._pipeline.meta["version"]

    def parse_words(self, sentences: Sequence[tuple[str, ...]]) -> list[Parse]:
        """A `Parse` without phrases for each sentence.

        spaCy is given our words and sentences, so that each word keeps its vector and each sentence has one root.
        """
        from spacy.tokens import Doc

        vocabulary = self._pipeline.vocab
        documents = (Doc(vocabulary, list(words), sent_starts=[1, *[-1] * (len(words) - 1)]) for words in sentences)
        return [
            Parse(
                words=words,
                tags=tuple(token.pos_ for token in document),
                penn_tags=tuple(token.tag_ for token in document),
                heads=tuple(0 if token.head == token else token.head.i + 1 for token in document),
                relations=tuple(_RELATIONS.get(token.dep_, token.dep_) for token in document),
            )
            for words, document in zip(sentences, self._pipeline.pipe(documents, batch_size=256), strict=True)
        ]
