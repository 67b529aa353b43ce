"""Formulas: what they mean, what is wrong with them, and that no text does harm."""

import math
import pickle
from random import Random

import numpy as np
import pytest

import twostack as ts
from twostack.aggregates import BUILTINS

x, y = ts.col("x"), ts.col("y")
DATA = {"x": [1.0, 2.0, 4.0], "y": [3, 1, 2], "tag": ["a", "b", "a"], "time": [1, 2, 3]}


def nodes(feature):
    return ts.Features({"f": feature}).lowered.outputs


@pytest.mark.parametrize(
    ("text", "expr"),
    [
        ("corr(x, y, 20)", x.rolling(20).corr(y)),
        ('quantile(x, "5min", q=0.99)', x.rolling("300s").p99()),
        ('sum(x, "1h", by="device", closed="left")', x.rolling("1h", by="device", closed="left").sum()),
        ('std(x, "all", by=[], ddof=0)', ts.expanding(x, by=()).std(ddof=0)),
        ('rank(x, "across", by=["a", "b"], pct=True)', ts.across(x, by=["a", "b"]).rank(pct=True)),
        ('ols(y, x, 9)["beta1"]', ts.rolling(y, 9).ols(x)["beta1"]),
        ('mean(x, "1d", resolution="1min")', x.rolling("24h", resolution="1min").mean()),
        ("max(x, Span(2.5))", x.rolling(ts.Span(2.5)).max()),
        ("ewm_mean(x, alpha=0.5)", ts.ewm(x, span=3).mean()),
        ('ewm_cov(x, y, halflife="1h", bias=True)', x.ewm(halflife="1h").cov(y, bias=True)),
        ("(x - y) / (x * y) - (-2) ** x ** 2", (x - y) / (x * y) - (-2) ** x**2),
        ("-(x + 1) - (y - 1e999)", -(x + 1) - (y - float("inf"))),
        ("(x > 0) & ~(y == 1)", (x > 0) & ~(y == 1)),
        ('request.host == col("LEQ dB -A")', ts.col("request.host") == ts.col("LEQ dB -A")),
        ('\N{MICRO SIGN}g + col("class")', ts.col("\N{MICRO SIGN}g") + ts.col("class")),
    ],
)
def test_text_and_expressions_are_the_same(text, expr):
    assert str(expr) == str(ts.formula(text)) == text
    assert nodes(text) == nodes(expr) == nodes(pickle.loads(pickle.dumps(expr)))


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("1 if x > 0 and not y else 0", "where(x > 0 and not y, 1, 0)"),
        ("0 < x <= 5", "0 < x and x <= 5"),
        ("\n  p99(x,\n 5)", "quantile(x, 5, q=0.99)"),
        ("x  # the first\n + col('#')  # and it's the second\n + 1", 'x + col("#") + 1'),
        ("ewm_mean(lag(x, 2 * 3), alpha=1 / (2 + 2))", "ewm_mean(lag(x, 6), alpha=0.25)"),
        ("col(['a', 1])", 'col(["a", 1])'),
        ("pct_change(x)", "x / lag(x, 1) - 1"),
    ],
)
def test_other_spellings(text, printed):
    assert str(ts.formula(text)) == printed


@pytest.mark.parametrize("name", BUILTINS)
def test_every_built_in_is_a_function(name):
    needed = {"ewma": {"alpha": 0.5}, "quantile": {"q": 0.5}, "approx_quantile": {"q": 0.5}}
    parameters = {"k": 2} if name in ("top_k", "most_common") else needed.get(name, {})
    columns = ["tag"] if name == "concat" else ["y", "x"] if BUILTINS[name].arity == 2 or name == "ols" else ["y"]
    text = f"{name}({', '.join([*columns, '2', *[f'{key}={value}' for key, value in parameters.items()]])})"
    assert str(ts.formula(text)) == text
    found = ts.Features({"f": text}, on="time", time_unit="s").batch(DATA)
    first, *others = [DATA[column] for column in columns]
    wanted = getattr(ts.rolling(first, 2, on=DATA["time"], time_unit="s"), name)(*others, **parameters)
    wanted = wanted if isinstance(wanted, tuple) else [wanted]
    assert repr([each.tolist() for each in found.values()]) == repr([each.tolist() for each in wanted])


def test_a_name_is_an_earlier_feature_or_else_a_column():
    features = {"_twice": "x * 2", "x": "x + _twice", "after": "x", "column": x, "line": "trend(x, 2)"}
    found = ts.Features(features | {"both": "line['slope'] + line_slope"}).batch(DATA)
    assert list(found) == ["x", "after", "column", "line_slope", "line_r2", "line_residual", "both"]
    assert (found["after"][2], found["column"][2], found["both"][2]) == (12, 4, 12)


@pytest.mark.parametrize(
    ("text", "mistake", "message"),
    [
        ("1 + mean(xx, 3)", "xx", "did you mean 'x'"),
        ("1 + fien", "fien", "did you mean 'fine'"),
        ("1 + maen(x, 3)", "maen", "did you mean 'mean'"),
        ("1 + mean(x)", "mean(x)", "needs a size"),
        ("1 + max(x, y)", "max(x, y)", "use maximum"),
        ("y * (x + 'a')", "x + 'a'", "text"),
        ("y + tag * 2", "tag * 2", "text"),
        ("y + mean(tag, 2)", "mean(tag, 2)", "cannot aggregate str"),
        ("'é' == tag or mean(x, 2, close='left')", "mean(x, 2, close='left')", "did you mean 'closed'"),
        ("1 + mean(x, '5 mins ago')", "mean(x, '5 mins ago')", "not a duration"),
        ("1 + mean(x, 2, by='tags')", "mean(x, 2, by='tags')", "did you mean 'tag'"),
        ("mean(x, 2) + mean(x, '1h')", "mean(x, '1h')", "on="),
        ("1 + trend(x, 2)", "1 + trend(x, 2)", "several results"),
        ("trend(x, 2)['slop'] + 1", "trend(x, 2)['slop']", "did you mean 'slope'"),
        ("1 + x ^ 2", "1 + x ^ 2", r"\*\*"),
        ("x +* 2", "*", "not a formula"),
        ("x + __import__('os').getcwd()", "__import__('os').getcwd", "no methods"),
        ("x + (lambda: 1)", "lambda: 1", "cannot hold"),
        ("x + 9 ** 60", "9 ** 60", "int64"),
    ],
)
def test_an_error_names_the_feature_and_points_at_the_place(text, mistake, message):
    with pytest.raises(ts.TwostackError, match=message) as raised:
        ts.Features({"fine": "x", "faulty": text}).batch(DATA)
    first, line, carets = str(raised.value).splitlines()
    assert first.startswith("feature 'faulty': ")
    assert line[carets.index("^") : len(carets)] == mistake


def test_limits():
    for text in (
        "x" + " + x" * 10**6,
        "x" + "+x" * 4000,
        "(" * 4000 + "x" + ")" * 4000,
        "-" * 9000 + "x",
        "-" * 201 + "x",
    ):
        with pytest.raises(ts.InvalidValueError, match="at most"):
            ts.formula(text)
    for text in "x" + " + x" * 198, "abs(" * 190 + "x" + ")" * 190, " and ".join(["x"] * 1100):
        assert len(ts.Features({"f": text}).batch(DATA)["f"]) == 3


def test_an_expression_has_no_limit_of_depth():
    doubled = x
    for _ in range(600):
        doubled = (doubled + doubled) / 2
    assert pickle.loads(pickle.dumps(ts.Features({"f": doubled}))).batch(DATA)["f"].tolist() == DATA["x"]
    assert len(str(doubled)) < 20_000


WORDS = """x y tag time 1 2 f 0 -1 0.5 1e999 99999999999999999999 1j None True ... 'a' '1h' 'all' 'across' 'slope' b'a'
f'{x}' [] [1,'a'] {1} (x,) x.y x[0] Span(1) duration('1s') datetime('2020-01-01') é""".split()  # noqa: SIM905
FUNCTIONS = """mean corr quantile trend ols rank top_k concat count p99 p500 lag diff clip is_in log where filter
seconds fill_missing minimum ewm_mean ewm_corr col Span duration datetime eval first""".split()  # noqa: SIM905
KEYWORDS = [
    "",
    "",
    "",
    "",
    "by=",
    "q=",
    "size=",
    "span=",
    "closed=",
    "shift=",
    "step=",
    "min_periods=",
    "k=",
    "*",
    "**",
]
SIGNS = "+ - * / // % ** < == & | and or in is @ :=".split()  # noqa: SIM905
STRAYS = ["", "\0", "\ud800", "\n", "#", "\\", "'", ")", "\N{SNOWMAN}"]


def babble(random, depth):
    if not depth or (chance := random.random()) < 0.25:
        return random.choice(WORDS[:6] if random.random() < 0.5 else WORDS)
    a, b = babble(random, depth - 1), babble(random, depth - 1)
    if chance < 0.5:
        return f"({a} {random.choice(SIGNS)} {b})"
    if chance < 0.6:
        return random.choice([f"-{a}", f"~{a}", f"not {a}", f"{a}[{b}]", f"{a} if {b} else 1"])
    keywords = [random.choice(KEYWORDS) + babble(random, 0) for _ in range(random.randrange(3))]
    return f"{random.choice(FUNCTIONS)}({', '.join([a, b][: random.randrange(3)] + keywords)})"


def test_any_text_gives_results_or_one_of_our_errors(monkeypatch, count=4000):
    monkeypatch.setattr("twostack.compiler.policy.WARM_UP_ROWS", 10**12)
    random = Random(0)
    for _ in range(count):
        text = babble(random, random.randrange(1, 4))
        if random.random() < 0.15:
            at = random.randrange(len(text))
            text = text[:at] + random.choice(STRAYS) + text[at + 1 :]
        try:
            results = ts.Features({"f": text}, on="time", time_unit="s").batch(DATA)
            assert {len(column) for column in results.values()} == {3}
        except ts.TwostackError as error:
            assert str(error).startswith("feature 'f'"), text


def test_a_percentile_may_have_a_fraction():
    assert nodes("p99.9(x, 5) - p2.5 (x, 5)") == nodes(x.rolling(5).agg("p99.9") - x.rolling(5).agg("p2.5"))
    assert nodes(r"""col('p9.9') == "\"p9.9(" """) == nodes(ts.col("p9.9") == '"p9.9(')


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("mean(x, 2, closed=left)", "closed= takes a constant"),
        ("integral(x, 2, method=linear)", "text goes in quotes"),
        ("mean(x, 2, by='y', by='tag')", "given twice"),
        ("mean(x, 5min)", "duration goes in quotes"),
        ("quantile(x, 2, 0.5)", "only keywords"),
        ("top_k(x, 5, 2)", "only keywords"),
        ("max(x, 0)", "use maximum"),
        ("count('1h')", "needs a column"),
        ("x.lag(1)", "no methods"),
        ("log()", "needs a value"),
        ("x > 0 & x < 1", "in brackets"),
        ("duration('1s') * y > '5min'", "write datetime"),
    ],
)
def test_a_slip_gets_advice(text, advice):
    with pytest.raises(ts.TwostackError, match=advice):
        ts.Features({"f": text}).batch(DATA)


def test_numpys_functions_and_numbers_make_expressions():
    assert str(np.float64(2) * np.log(np.abs(x)) + (np.int64(1) < y)) == "2.0 * log(abs(x)) + (1 < y)"
    assert str(np.where(x > 0, np.clip(x, 1, 2), 0)) == "where(x > 0, minimum(maximum(x, 1), 2), 0)"
    for function in np.tanh, np.cumsum, math.log, round:
        with pytest.raises(ts.InvalidTypeError, match=r"ts\.apply"):
            function(x)
    with pytest.raises(ts.InvalidTypeError, match="use a window"):
        np.mean(x)


def test_numpys_numbers_print_as_formulas():
    assert str(x.rolling(3, min_periods=np.int64(2), center=np.True_).sum()) == "sum(x, 3, min_periods=2, center=True)"
