import pytest
import yaml
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from dessim.scenarios.document import copy_value, parse_yaml
from dessim.scenarios.errors import ScenarioError

WORDS = st.text("abn019 :#-é集", max_size=5)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=10,
)


@seed(0)
@settings(deadline=None)
@given(DATA, st.booleans())
def test_what_pyyaml_writes_reads_back(data, flow):
    twice = [data, data]  # written as an anchor and an alias
    assert parse_yaml(yaml.safe_dump(twice, default_flow_style=flow), "f").value == twice


def test_the_traps_of_yaml_1_1_stay_text():
    words = ["010", "1:30", "no", "on", "1e3", "1.10", ".nan", "2024-01-01", "0x10"]
    assert parse_yaml(f"[{', '.join(words)}]", "f").value == words


def test_merges_follow_pyyaml():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd:\n  <<: *b\n  z: 4\n"
    document = parse_yaml(text, "f")
    assert (document.value, document.problems) == (yaml.safe_load(text), [])


def test_spaces_from_a_web_page_indent():
    assert parse_yaml("a:\n\xa0\xa0b:\xa01\n", "f").value == {"a": {"b": 1}}


def aliases(levels, width):
    return "k0: &k0 x\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * width}]\n" for n in range(levels))


@pytest.mark.parametrize(
    "text, words",
    [
        ("a:\n\tb: 1\n", "line 2: .*not tabs"),
        ("a: [1,\nb: 2\n", "starts on line 1"),
        ("a: 1\n---\nb: 2\n", "line 3: a second YAML document"),
        ("a: 1\nb: \x1b\n", "line 2: .*U.001B"),
        ("a: !!python/name:int\n", "tag"),
        ("```yaml\na: 1\n```\n", "line 1: .*Markdown"),
        ("a: *b\n", "anchor &b"),
        ("a: &a [*a]\n", "anchor &a"),
        ("a: {<<: 1}\n", "merges mappings"),
        ("a: {{ nodes }}\n", "key must be a name"),
        pytest.param("[" * 100_000, "32 levels", id="deep"),
        pytest.param(aliases(40, 1), "32 levels", id="deep by aliases"),
        pytest.param(aliases(12, 9), "3,000,000 values", id="wide by aliases"),
    ],
)
def test_broken_yaml_is_refused_with_its_cause(text, words):
    with pytest.raises(ScenarioError, match=words):
        parse_yaml(text, "f")


def test_a_mapping_that_holds_itself_is_refused():
    loop = {}
    loop["a"] = loop
    with pytest.raises(ScenarioError, match="32 levels"):
        copy_value(loop)
