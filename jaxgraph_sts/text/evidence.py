"""Long texts by their terms. For entailment, each sentence of the hypothesis is judged against its evidence alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.tasks import NLI_CLASSES
from jaxgraph_sts.text.tokenizer import Words, split_sentences

Cosines = Callable[[Sequence[Words], Sequence[Words]], Float[np.ndarray, "claims sentences"]]
# A premise this short is its sentence evidence.
_WHOLE_UP_TO = 24
# A second sentence joins the evidence if it holds this share of the claim that the first lacks.
_SECOND_FROM = 0.3
_STEM = 5
_SHORTEST_EXCERPT = 64
# Unrelated long texts shared up to 0.2 of their terms, and those that the network took for duplicates from 0.45.
_LONG, _FEWEST_COMMON = 128, 0.3
# The check accepts too much from an article, so its log-odds of entailment fall by this for a claim of all new terms.
_NEW_TERMS_PENALTY = 10


@dataclass(frozen=True)
class Evidence:
    """One sentence of the hypothesis, the part of the premise that it was judged against, and the verdict.

    Both texts are as the model read them. The three probabilities sum to 1.

    Attributes:
        claim: The sentence of the hypothesis.
        text: The part of the premise that it was judged against.
        contradiction: The probability that `text` contradicts the claim.
        entailment: The probability that `text` entails the claim.
        neutral: The probability that it does neither.
    """

    claim: str
    text: str
    contradiction: float
    entailment: float
    neutral: float

    @property
    def verdict(self) -> str:
        """The likeliest class with its probability, such as "entailment 0.931"."""
        probability, name = max(zip((self.contradiction, self.entailment, self.neutral), NLI_CLASSES, strict=True))
        return f"{name} {probability:.3f}"


def evidence_for(premise: Words, hypothesis: Words, cosines_of: Cosines) -> list[tuple[Words, Words]]:
    """An (evidence, claim) pair for each claim: the one or two sentences of the premise that bear most on it."""
    claims = [words for words in split_sentences(hypothesis) if any(map(str.isalnum, "".join(words)))] or [hypothesis]
    if premise == hypothesis:
        return [(premise, hypothesis)]
    if len(premise) <= _WHOLE_UP_TO or len(sentences := split_sentences(premise)) == 1:
        return [(premise, claim) for claim in claims]
    terms = [_terms(words) for words in sentences]
    found = []
    for claim, cosines in zip(claims, cosines_of(claims, sentences), strict=True):
        wanted = list(_terms(claim))
        holds = np.array([[term in sentence for term in wanted] for sentence in terms], bool)
        # A term that many sentences hold says little about any.
        weights = 1 / np.sqrt(np.maximum(holds.sum(0), 1))
        weights /= max(weights.sum(), 1e-9)
        first = int((holds @ weights + cosines).argmax())
        further = (holds & ~holds[first]) @ weights
        chosen = sorted({first, int(further.argmax())}) if further.max() >= _SECOND_FROM else [first]
        found.append((tuple(chain.from_iterable(sentences[place] for place in chosen)), claim))
    return found


def excerpts(a: Words, b: Words) -> tuple[Words, Words]:
    """Both texts, with one that is far longer cut to the sentences that have most of the other's terms."""
    return _excerpt(a, b), _excerpt(b, a)


def _excerpt(words: Words, other: Words) -> Words:
    room = max(_SHORTEST_EXCERPT, 2 * len(other))
    if len(words) <= 2 * room:
        return words
    sentences, wanted = split_sentences(words), _terms(other).keys()
    order = np.argsort([-len(wanted & _terms(sentence).keys()) for sentence in sentences], kind="stable")
    count = np.searchsorted(np.cumsum([len(sentences[place]) for place in order]), room) + 1
    return tuple(chain.from_iterable(sentences[place] for place in np.sort(order[:count])))


def long_and_unlike(a: Words, b: Words) -> bool:
    """Whether both texts are long and have few terms in common. The vectors of long texts are all rather close."""
    if min(len(a), len(b)) <= _LONG:
        return False
    first, second = _terms(a).keys(), _terms(b).keys()
    return len(first & second) < _FEWEST_COMMON * max(len(first), len(second))


def discounted_verdict(verdict: Float[np.ndarray, " 3"], evidence: Words, claim: Words) -> Float[np.ndarray, " 3"]:
    """The verdict with probability moved from entailment to neutral, the more the evidence lacks the claim's terms."""
    wanted, (contradiction, entailment, neutral) = _terms(claim), verdict.tolist()
    factor = np.exp(-_NEW_TERMS_PENALTY * len(wanted.keys() - _terms(evidence).keys()) / max(len(wanted), 1))
    kept = factor * entailment / (factor * entailment + contradiction + neutral)
    return np.array([contradiction, kept, max(0.0, neutral + entailment - kept)])


def overall_verdict(verdicts: Float[np.ndarray, "claims 3"]) -> tuple[float, float, float]:
    """The whole hypothesis's contradiction, entailment and neutral probabilities, from those of its claims.

    A text is as contradicted as its most contradicted claim, and as entailed as its least entailed.
    """
    contradiction, entailment = float(verdicts[:, 0].max()), float(verdicts[:, 1].min())
    return contradiction, entailment, max(0.0, 1 - contradiction - entailment)


def _terms(words: Words) -> dict[str | tuple[str, str], None]:
    """Words and pairs of neighbours, cut to their first letters so that inflections match."""
    stems = [word.casefold()[:_STEM] if word.isalpha() else word for word in words if any(map(str.isalnum, word))]
    return dict.fromkeys([*stems, *pairwise(stems)])
