"""All that Python does to a text: words, values, sentences and word pieces."""
