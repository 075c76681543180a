"""The questions that are put to saved models, through public calls alone. The fixtures hold the answers."""

from jaxgraph_sts import deduplicate

# Each pair turns on one point of how text is read.
PAIRS = [
    ("The dog chased a cat across our garden.", "A cat chased the dog across our garden."),
    ("My balance is -250 dollars and x >= 3.", "My balance is 250 dollars and x < 3."),
    ("Take 2.5 mcg of it with 1,000 ml water.", "Take 2.50 micrograms of it with 1000ml water."),
    ("We open at 9am on Sept. 3rd, not today.", "We open at 9:00 a.m. on September third, not tomorrow."),
    ("How do I cancel my subscription for this month?", "How do I cancel my subscripton for this month?"),
    ("The shop is closed. It can't open today.", "The shop is open. It won’t close today!"),
    ("Where is my PIN for order AB-123 👍?", "Where is my personal identification number for AB-124 👎?"),
    ("It costs $5, or twenty % more.", "It costs €5, or 20 percent more."),
    ("The dog chased a cat across our garden.", "How do I cancel my subscription for this month?"),
    ("The shop  can't open.", "The shop can not open."),
    ("Привет мир", "It costs $5, or twenty % more."),
]
TEXTS = list(dict.fromkeys(text for pair in PAIRS for text in pair))
STORED, QUERIES = (list(side) for side in zip(*PAIRS[:8], strict=True))


def matcher_answers(matcher):
    duplicates = deduplicate(TEXTS, matcher) if "duplicate" in matcher.tasks else None
    return {
        "tasks": list(matcher.tasks),
        "threshold": matcher.threshold,
        "predict": {task: matcher.predict(PAIRS, task=task).tolist() for task in matcher.tasks},
        "encode": matcher.encode(TEXTS).tolist(),
        "rank": {task: matcher.rank(QUERIES[4], STORED, top_k=3, task=task) for task in matcher.tasks},
        "explain": explanation_answers(matcher),
        "deduplicate": duplicates and {"groups": duplicates.groups.tolist(), "kept": duplicates.kept.tolist()},
    }


def explanation_answers(matcher):
    """Differences of next to no effect are left out, since rounding decides which of them are listed."""
    explanation = matcher.explain(PAIRS[0][0], "The dog chased my order across this shop today.")
    return {
        "score": explanation.score,
        "parses": [[list(x.words), list(x.heads), list(x.relations)] for x in (explanation.a, explanation.b)],
        "alignment": [list(link) for link in explanation.alignment],
        "differences": [
            [x.description, x.effect, list(x.in_a), list(x.in_b), x.undone]
            for x in explanation.differences
            if x.effect > 0.002
        ],
    }


def index_answers(index):
    def fields(hit):
        return hit and [hit.id, hit.text, hit.score, hit.payload]

    return {
        "size": len(index),
        "threshold": index.matcher.threshold,
        "search": [[fields(hit) for hit in index.search(query, top_k=3)] for query in QUERIES],
        "lookup": [fields(index.lookup(query)) for query in [*QUERIES, *STORED]],
    }


def decisions(matcher, pairs):
    """What a user would decide about each pair, by each of the matcher's scores."""
    duplicate = matcher.predict(pairs, task="duplicate")
    return {
        "duplicate": duplicate >= matcher.threshold,
        "search": duplicate >= matcher.search_threshold,
        "conflict": matcher.predict(pairs, task="conflict") >= 0.5,
        "similarity": matcher.predict(pairs) >= 0.7,
        "nli": matcher.predict(pairs, task="nli").argmax(1),
    }
