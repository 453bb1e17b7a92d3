import pytest

from opmetrics import InputError, Policy

COSTS = "costs: {false_positive: 50, false_negative: 450}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "policy.yaml").write_bytes(text.encode(encoding))
        return Policy.load(tmp_path / "policy.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("5%", 0.05),
        ("0.05", 0.05),
        ("'5 %'", 0.05),
        ("0,05", 0.05),
        ("1e-6", 1e-6),
        ("0.7%", 0.007),
    ],
)
def test_shares(load, text, value):
    assert load(f"{COSTS}base_rate: {text}").base_rate == value


@pytest.mark.parametrize(
    ("text", "per_day"),
    [
        ("7000 per week", 1000),
        ("7,000/week", 1000),
        ("7 000 rows a Week", 1000),
        ("7e3 / 7d", 1000),
        ("5 per shift", 15),
        ("15 per 8h", 45),
        ("1.5 per 10 minutes", 216),
    ],
)
def test_rates(load, text, per_day):
    assert load(f"{COSTS}volume: {text}").volume.frequency * 86_400 == pytest.approx(per_day)


@pytest.mark.parametrize("word", ["yes", "no", "007", "on", "1:30", "2026-01-01"])
def test_yaml_does_not_guess_at_text(load, word):
    policy = load(f"{COSTS}positive_label: {word}\ncolumns: {{label: {word} }}")
    assert (policy.positive_label, policy.columns.label) == (word, word)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_line_ends(load, encoding):
    assert load(f"{COSTS}cost_unit: €\n".replace("\n", "\r\n"), encoding).cost_unit == "€"


@pytest.mark.parametrize(
    "text",
    [
        "gate:\n\tmargin:\t2%\t# agreed\n\tslices: [shift]\ncost_unit: USD",
        "Gate:\n  MARGIN: 2%\n  slices: shift\nCost-Unit: USD",
        "gate: {margin: \u201c2%\u201d, slices: [\u2018shift\u2019]}\ncost_unit: \u201eUSD\u201c",
        "gate:\r\u00a0\u00a0margin:\u00a02%\r\u00a0\u00a0slices: shift\rcost_unit: USD\r```",
    ],
)
def test_a_policy_as_people_paste_and_type_it(load, text):
    policy = load(COSTS + text)
    assert (policy.gate.margin, policy.gate.slices, policy.cost_unit) == (0.02, ("shift",), "USD")


def test_a_policy_survives_its_dict(load):
    policy = load(
        f"{COSTS}volume: 10/h\ngate: {{margin: 150%, unit: 1d}}\ncolumns: {{time: t}}\n"
        "threshold: {alert_budget: 1 per day, confidence: null}"
    )
    assert Policy.model_validate(policy.to_dict()).model_dump() == policy.model_dump()
    assert (policy.gate.margin, policy.threshold.confidence) == (1.5, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("calibraton: none", 'line 2: calibraton: unknown key. Did you mean "calibration"?'),
        ("gate:\n  margn: 5%", 'line 3: gate.margn: unknown key. Did you mean "margin"?'),
        ("margin: 5%", 'Did you mean "gate.margin"?'),
        ("gate: {margin: 5}", "5 is more than 1. For a percentage, write 5%"),
        ("gate: {margin: 1}", "1 could be 1% or 100%"),
        ("gate: {margin: -1%}", "is negative"),
        ("gate: {confidence: 0.05}", "must be at least 0.5"),
        ("gate: {unit: entity}", "needs columns.entity"),
        ("gate: {unit: weekly}", "is not row, entity or a duration"),
        ("base_rate: 0", "must lie between 0 and 1"),
        ("base_rate: .nan", "is not a number"),
        ("base_rate: 0.1\nbase_rate: 0.2", 'line 3: "base_rate" is repeated from line 2'),
        ("volume: 10000", "is not a rate"),
        ("volume: 10.000 per week", "could be 10000 or 10"),
        ("volume: 5 per 3m", "is not a duration"),
        ("threshold: {alert_budget: 15 per 8h}", "Set volume"),
        ("threshold: {alert_budget: 15}", "has no period"),
        ("threshold: {rule: use_budget}", "needs an alert_budget"),
        ("threshold: {rule: sweep, value: 0.3}", "both a rule and a fixed value"),
        ("threshold: {value: 37}", "37 is not a probability"),
        ("threshold: 0.37", "must hold keys and values. Its keys are: rule, value"),
        ("calibration: sigmoid", '"sigmoid" is not allowed. Use auto, none'),
        ("calibration: none\nscore_type: score", "line 2: calibration: none reads scores as"),
        ("columns: {champion_score: score}", "is the same column as columns.score"),
        ("columns: {score: label}", "is the same column as columns.label"),
        ("alias: latest", "MLflow does not allow"),
        ("predictions: {test: a.csv}", "predictions.calibration: is required"),
        ("predictions: {version}.csv", "not valid YAML"),
        ("threshold:\n  min_recall:\n", 'line 3: "min_recall" has no value'),
        ("threshold: {value: 0,5}", "put quotes around a number that holds a comma"),
        ("base_rate: 0.1\nBase_Rate: 0.2", "is repeated from line 2"),
        ("gate:\n  margin: 1%\n\tslices: a", "The line has a tab"),
        ('predictions: "C:\\preds\\v7.csv"', "Put a Windows path in single quotes"),
        ("predictions: {uri: a.db, tabel: t}", 'Did you mean "table"?'),
        ("predictions: {query: SELECT 1}", "needs a uri, or a block"),
        ("predictions: a.csv\nfeatures: b.csv", "Remove one of the two"),
        ("labels: v{version}.csv", "must be the same for every model"),
        ("reading: {encoding: ansi-ish}", "is not an encoding"),
        ("a: " + "[" * 5000, "nested 12 deep"),
        ("a: &a [*a]", "nested 12 deep"),
        (
            "a: &a [1,1,1,1,1,1,1,1,1,1]\n"
            + "".join(
                f"{y}: &{y} [{f'*{x},' * 10}]\n" for x, y in zip("abcdefg", "bcdefgh", strict=True)
            ),
            "at most 10,000 values",
        ),
        ("#" * 1_000_000, "at most 1,000,000 bytes"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_the_place_and_the_fix(load, text, message):
    with pytest.raises(InputError, match=r"policy\.yaml") as error:
        load(COSTS + text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ("{false_positive: 50}", "costs.false_negative: is required"),
        ("{false_positive: -5, false_negative: 9}", "Give costs as positive amounts"),
        ("{false_positive: 0, false_negative: 9}", "must be more than true_negative"),
        ("{false_positive: 1, false_negative: 9, true_positive: 9}", "more than true_positive"),
        ("{false_positive: 1, false_negative: '1,234'}", "could be 1234 or 1.234"),
        ("{false_positive: $5, false_negative: 9}", "Write a bare number, or a column's name"),
        ("{false_positive: .inf, false_negative: 9}", "is not a number"),
    ],
)
def test_senseless_costs(load, costs, message):
    with pytest.raises(InputError, match=message):
        load(f"costs: {costs}")


def test_all_mistakes_are_reported_together():
    with pytest.raises(InputError) as error:
        Policy.model_validate({"base_rate": 2, "modle": "x"})
    assert [problem.split(": ")[1] for problem in error.value.problems] == [
        "costs",
        "base_rate",
        "modle",
    ]


def test_a_missing_or_empty_file(load, tmp_path):
    with pytest.raises(InputError, match="cannot read the policy"):
        Policy.load(tmp_path / "absent.yaml")
    with pytest.raises(InputError, match="is empty"):
        load("# nothing yet\n")
