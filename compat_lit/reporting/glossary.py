"""The report's words, for a reader who knows no recommender jargon."""

import re

MEASURES = {
    "FITB": "Fill in the blank. How often an item taken out of its outfit is picked from a few choices.",
    "Accuracy": "How often a real link is told from a false one.",
    "AUC": "How often a real outfit scores higher than a shuffled one. 0.5 is guessing, and 1 is always.",
    "Recall": "How often the missing item is among the first suggestions (@10: ten) of its category.",
    "from one item": "The same recall when only one item of the outfit is given, as on a product page.",
    "NDCG": "Like recall, but a higher place earns more: 1 for the first, 0.63 for the second, and so on.",
    "MRR": "Mean reciprocal rank: 1 if the missing item comes first, ½ if second, ⅓ if third, and so on.",
    "Coverage": "The share of the catalogue that is ever among the first suggestions.",
    "warm": "The missing item is in an outfit that the model learned from.",
    "cold": "The missing item is in no known outfit, and is set against other such items only.",
    "novel": "The missing item was never seen together with any item of the question.",
    "new range": "No item of the question is in an outfit that the model learned from.",
    "left out": "Questions with so few candidates that every method would find the answer.",
}
BASELINES = {
    "popularity": "Prefers the items that are in the most outfits.",
    "cosine": "Prefers the items whose photos or features are most like the outfit's.",
    "cooccurrence": "Prefers the items that were most often seen together with the outfit's.",
    "ease": "A standard recommender that learns from which items were seen together, without photos.",
    "common_neighbours": "Prefers the items that are linked to the same items.",
    "backdrop": "Sees only the colour of the photos' corners. It beats chance where outfits share a shoot.",
    "blind": "Sees only which items have no known outfit. It beats chance where the test gives answers away.",
    "chance": "What guessing would get.",
}


def terms_in(text: str, terms: dict[str, str]) -> dict[str, str]:
    return {term: meaning for term, meaning in terms.items() if re.search(rf"\b{term}\b", text)}
