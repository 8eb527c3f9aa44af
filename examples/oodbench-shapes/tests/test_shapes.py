import pytest
from oodbench_shapes.margin import Margin
from oodbench_shapes.perceptron import Perceptron
from oodbench_shapes.polygons import Polygons

from oodbench.testing import assert_contract


@pytest.mark.parametrize("plugin", [Margin(), Polygons(corners=[3, 4], count=20), Perceptron(epochs=1)])
def test_it_keeps_the_contract(plugin):
    assert_contract(plugin)
