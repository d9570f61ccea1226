"""Which of a column's texts are spellings of one value."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from sweepkit.portable.cells import date_orders, is_padded, moments, plain_number, tidy, truths


def usual_spellings(tally: Counter[str]) -> dict[str, str]:
    """Each text's value: the commonest of its spellings, and for a code the one with its zeros."""
    plain = {text: plain_number(tidy(text)) for text in tally}
    key, groups = _key(set(plain.values())), defaultdict(list)
    for text, form in plain.items():
        groups[key(form)].append(text)
    usual: dict[str, str] = {}
    for texts in groups.values():
        best = min(texts, key=lambda text: (not is_padded(plain[text]), -tally[text]))
        usual |= dict.fromkeys(texts, plain_number(str(best)))
    return usual


def _key(texts: Collection[str]) -> Callable[[str], object]:
    words, orders = truths(texts), date_orders(texts)
    # With codes of several lengths, the zeros say something: 01 is not 001.
    widths = {len(text) for text in texts if is_padded(text)}
    width = widths.pop() if len(widths) == 1 else 0
    sexes = {text.casefold() for text in texts} <= {"m", "f"}

    def key(text: str) -> object:
        folded = text.casefold()
        if folded in words:
            return words[folded]
        if text.isdigit():
            return text.zfill(width)
        if len(found := moments(text, orders)) == 1:
            return found[0]
        # NY is ny. But capitals tell the shortest names apart: a and A, aa and Aa, Co and CO.
        is_word = len(set(folded)) == 2 and folded in texts
        return folded if len(text) > 2 or is_word or sexes else text

    return key


def spelling_notes(name: str, usual: dict[str, str]) -> list[str]:
    """What was merged in one column beyond spaces, and what was not although it might be."""
    merged = [(text, value) for text, value in usual.items() if plain_number(text) != value]
    alike = defaultdict(list)
    for value in sorted(set(usual.values())):
        alike[value.lstrip("0").casefold()].append(value)
    notes = []
    if merged:
        text, value = min(merged)
        more = f", and {len(merged) - 1:,} more spellings likewise" if merged[1:] else ""
        notes.append(f"In the column {name!r}, {text!r} was read as {value!r}{more}.")
    if pair := next((values for values in alike.values() if len(values) > 1), None):
        notes.append(f"In the column {name!r}, {pair[0]!r} and {pair[1]!r} are two values.")
    return notes
