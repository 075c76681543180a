"""The label sets. Stored weights index them, so a change here needs a new format version."""

UNIVERSAL_TAGS = tuple("X ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB".split())

PENN_TAGS = tuple(
    """XX $ '' , -LRB- -RRB- . : `` ADD AFX CC CD DT EX FW GW HYPH IN JJ JJR JJS LS MD NFP NN NNP NNPS NNS PDT POS
    PRP PRP$ RB RBR RBS RP SYM TO UH VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB""".split()
)

RELATIONS = tuple(
    """dep acl acl:relcl advcl advmod amod appos aux aux:pass case cc ccomp compound compound:prt conj cop csubj
    csubj:pass det discourse dislocated expl fixed flat goeswith iobj list mark nmod nmod:poss nsubj nsubj:pass
    nummod obj obl obl:agent orphan parataxis punct reparandum root vocative xcomp""".split()
)

# Index 0 marks a slot without a phrase.
PHRASE_LABELS = (
    "",
    *"""X ADJP ADVP CONJP FRAG INTJ LST NAC NP NX PP PRN PRT QP RRC S SBAR SBARQ SINV SQ UCP VP WHADJP WHADVP WHNP
    WHPP""".split(),
)


def relation_id(relation: str) -> int:
    """The index in `RELATIONS`. An unlisted subtype counts as its universal relation, and anything else as "dep"."""
    return RELATIONS.index(next(name for name in (relation, relation.partition(":")[0], "dep") if name in RELATIONS))
