"""A key follows what code does, and nothing of how it is commented or what it says."""

import sys
import types

import pytest
import timm
import torch

from oodbench.cache.keys import key_of
from oodbench.cache.store import TemporaryKey

SOURCE = '''
import functools, logging, torch, warnings
import helper
from torch.nn import functional

SCALE, TABLE = 2, {"clip": [1.0]}

@functools.cache
def remembered():
    return 3

def closure(shift):
    return lambda x: x + shift

moved = closure(4)

class Method:
    """A docstring."""

    power = 5

    @property
    def offset(self):
        return 6

    @torch.no_grad()
    def score(self, x, mode="bilinear", *, gain=7):
        # A comment.
        if x is None:
            raise ValueError(f"no input for {mode}")
        if x is ...:
            reason = f"an ellipsis, {gain}"
            raise KeyError(reason)
        assert gain, "no gain"
        print("scoring", x)
        warnings.warn(f"slow at {gain}")
        logging.getLogger().info("still going")
        x = functional.relu(torch.einsum("i, i -> i", x, x))
        return moved(x * SCALE) ** self.power + TABLE["clip"][0] + helper.SIGN + remembered() + [v * 8 for v in x][0]
'''


@pytest.fixture
def load(monkeypatch):
    def loaded(source=SOURCE, sign=1):
        monkeypatch.setitem(sys.modules, "helper", helper := types.ModuleType("helper"))
        helper.SIGN, helper.unused = sign, object()
        exec(source, scope := {"__name__": "notebook"})
        return scope

    return loaded


@pytest.mark.parametrize(
    "old, new",
    [
        ("# A comment.", "# Another,\n        # on two lines."),
        ("A docstring.", "Other words."),
        ('f"no input for {mode}"', 'f"{gain} and {mode!r}: " + "nothing"'),
        ("an ellipsis, {gain}", "dots"),
        ("no gain", "zero"),
        ('"scoring"', '"judging"'),
        ("slow at", "not quick at"),
        ("still going", "on its way"),
        ("moved = closure(4)", "moved = closure(4)\ndef unrelated(): return 1"),
    ],
)
def test_words_change_no_key(load, old, new):
    assert old in SOURCE
    assert key_of(load()["Method"]()) == key_of(load(SOURCE.replace(old, new))["Method"]())


@pytest.mark.parametrize(
    "old, new",
    [
        *(
            (f"{before}{digit}", f"{before}9")
            for digit, before in enumerate(["TABLE = ", "return ", "closure(", "power = "], 2)
        ),
        ("return 6", "return 9"),
        ("gain=7", "gain=9"),
        ("v * 8", "v * 9"),
        ("[1.0]", "[1.5]"),
        ("x + shift", "x - shift"),
        ("bilinear", "nearest"),
        ("i, i -> i", "i, i ->"),
        ("x is None", "x is not None"),
        ("raise ValueError", "raise TypeError"),
        ("functional.relu", "functional.gelu"),
        ("@torch.no_grad()", "@torch.enable_grad()"),
    ],
)
def test_arithmetic_changes_the_key(load, old, new):
    assert old in SOURCE
    before, after = key_of(load()["Method"]()), key_of(load(SOURCE.replace(old, new))["Method"]())
    assert before != after and type(before) is type(after) is str


def test_the_key_follows_what_changes_after_loading(load, monkeypatch):
    scope = load()
    keys = [key_of(method := scope["Method"]())]
    changes = [
        lambda: scope["TABLE"]["clip"].append(2),
        lambda: exec("def remembered(): return 4", scope),
        lambda: setattr(scope["Method"], "power", 1),
        lambda: setattr(scope["helper"], "SIGN", -1),
        lambda: setattr(method, "power", 2),
        lambda: monkeypatch.setattr(torch.nn.functional, "relu", lambda x: x),
    ]
    for change in changes:
        change()
        keys.append(key_of(method))
    assert len(set(keys)) == len(keys)


def test_a_function_patched_into_a_library_changes_the_key(monkeypatch):
    layer = torch.nn.Linear(2, 2)
    before = key_of(layer)
    monkeypatch.setattr(torch.nn.Linear, "forward", lambda self, x: x)
    assert key_of(layer) != before


@pytest.mark.parametrize(
    "hidden", ["globals()['SCALE']", "eval('SCALE')", "STREAM.read()", "sys.modules['helper'].SIGN"]
)
def test_what_cannot_be_seen_gets_a_temporary_key(load, hidden):
    with open(__file__) as stream:
        scope = load(f"import sys\ndef f(): return {hidden}")
        scope["STREAM"] = stream
        key = key_of(scope["f"])
    assert isinstance(key, TemporaryKey) and isinstance(key_of("built on", key), TemporaryKey)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_efficientnet", "test_convnext"])
def test_two_equal_networks_have_one_key(name):
    def network():
        torch.manual_seed(0)
        made = timm.create_model(name)
        made.register_forward_hook(print)
        return made

    assert key_of(network()) == key_of(network())
