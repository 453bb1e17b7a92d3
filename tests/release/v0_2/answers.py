"""Where the fixtures of release 0.2 are, and what it takes to agree with them."""

from tests.release import answers

FIXTURES = answers.FIXTURES.with_name("release-0.2")

CODES = """inverted_scores same_scores wrong_table uninformative unlabelled_disagreements
    unanswered_rows alarms_on_all_or_none labels_contradict_scores costs_reveal_label class_scores
    top_class_scores no_signal wrong_scale too_good repeated_rows selective_labels
    wrong_probabilities balanced_weights incomplete_events large_change new_rows_differ"""

NOT_PUBLIC = {"exhibits", "inputs", "scores"}
"""What a report draws, and what a record keeps for itself. The store's tests show the latter."""
WORDING = {"prices", "unit", "contradiction"}
TODAY = {"date"}


def public(content):
    """A document without its private parts, and with the findings of this release's codes only."""
    if isinstance(content, list):
        return [public(item) for item in content]
    if not isinstance(content, dict):
        return content
    left_out = NOT_PUBLIC | WORDING | TODAY
    kept = {key: public(value) for key, value in content.items() if key not in left_out}
    if "decision" in content:  # a stored format, all of which counts
        kept["decision"] = content["decision"]
    if "findings" in content:
        found = {(each["code"], each["holds"], each["accepted"]) for each in content["findings"]}
        kept["findings"] = [list(each) for each in sorted(found) if each[0] in CODES.split()]
    if "promised_metrics" in content:  # an entry of the actuals, which has its threshold in words
        kept.pop("threshold", None)
    for region in kept.get("regions", ()):  # its value is a range in words
        region.pop("value", None)
    return kept


def pinned(content):
    return answers.pinned(public(content))


def assert_same(then, now):
    """`now` has all that `then` has, to rounding."""
    found = list(answers.differences(then, now))
    assert not found, "\n".join([f"{len(found)} differences from release 0.2:", *found[:20]])


def assert_agrees(then, now):
    assert_same(then, pinned(now))
