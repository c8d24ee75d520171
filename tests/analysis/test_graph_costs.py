import pytest

import tfinspect
from tests.support import xplanes
from tests.support.events import write
from tests.support.graphs import open_graph
from tests.support.models import cnn, images
from tests.support.profiles import open_profile, rows
from tests.support.variants import long_but
from tfinspect.analysis.graphs.costs import memory_costs, time_costs
from tfinspect.analysis.graphs.devices import node_devices
from tfinspect.analysis.graphs.first_picture import scopes_to_open
from tfinspect.analysis.graphs.nested_graph import NestedGraph
from tfinspect.analysis.graphs.walks import heaviest_path
from tfinspect.analysis.profiles.steps import step_window, whole
from tfinspect.formats.graphs.graph_def import layer_graph


@pytest.mark.parametrize("options", long_but([{}, {"jit_compile": True}, {"steps_per_execution": 2}], {}), ids=str)
def test_a_captured_steps_time_lands_on_its_graph(tmp_path, options):
    (model := cnn()).compile("adam", "sparse_categorical_crossentropy", **{"jit_compile": False} | options)
    model.fit(*images(96), 16, callbacks=[tfinspect.ProfileCallback(tmp_path, (2, 6), replay=False)], verbose=0)
    nested, profile = NestedGraph.of(open_graph(tmp_path)), open_profile(tmp_path)
    costs, top = time_costs(nested, profile, whole(profile)), nested.level("")
    assert costs.of_boxes(nested, top).sum() + costs.unmatched == pytest.approx(costs.total)
    assert costs.unmatched < 0.15 * costs.total
    assert "net/heavy/" in nested.graph.names[costs.of_nodes.argmax()]
    path = [nested.graph.names[node] for node in heaviest_path(nested.inputs, costs.spread_over_nodes())]
    assert any("gradient_tape/net/heavy" in name for name in path) and any("net/light" in name for name in path)
    assert scopes_to_open(nested)[-1].endswith("net/")
    heavy = nested.level(nested.names.scope("gradient_tape/net/heavy"))
    above = nested.levels_around(heavy)[-1]
    on_its_box = costs.of_boxes(nested, above)[[box.id for box in above.boxes].index(heavy.id)]
    assert costs.of_part(nested, heavy) == pytest.approx(on_its_box)


def test_a_layer_of_keras_own_graph_has_both_passes(cnn_profile):
    nested, profile = NestedGraph.of(layer_graph(cnn().to_json().encode())), open_profile(cnn_profile())
    costs = time_costs(nested, profile, whole(profile))
    wanted = rows(profile, "layer")["net/heavy"]["total_us"] / len(profile.steps)
    assert costs.of_nodes[nested.graph.index["net/heavy"]] == pytest.approx(wanted) and costs.unmatched > 0


def test_one_step_and_the_mean_of_step_stats(mnist):
    nested, profile = NestedGraph.of(open_graph(mnist)), open_profile(mnist, "step*")
    node = nested.graph.index["hidden1/Relu"]
    each = [time_costs(nested, profile, step_window(profile, step.name)).of_nodes[node] for step in profile.steps]
    assert time_costs(nested, profile, whole(profile)).of_nodes[node] == pytest.approx(sum(each) / 5) and min(each) > 0
    assert memory_costs(nested, profile, whole(profile)).of_nodes.max() >= 784 * 256 * 4
    assert node_devices(nested, profile)[node] == "CPU:0"


def test_what_grappler_made_of_a_layers_ops_counts_for_that_layer(tf, tmp_path):
    with tf.Graph().as_default() as graph:
        for name in ("net/fc/Gelu/Exp", "gradient_tape/net/fc/Gelu/Exp", "gradient_tape/net/other/Exp"):
            tf.exp(1.0, name=name)
    write(tmp_path / "graph.pb", graph.as_graph_def().SerializeToString())
    times_us = {
        "gradient_tape/net/fc/Gelu/Exp/unary_ops_composition": 1,
        "gradient_tape/net/fc/Gelu/ArithmeticOptimizer/ReplaceMulWithSquare_Mul": 2,
        "gradient_tape/net/absent/Mul": 4,
    }
    worker = [xplanes.event(f"{op}:Op", 10 * at, us) for at, (op, us) in enumerate(times_us.items())]
    write(tmp_path / "a.xplane.pb", xplanes.space({"/host:CPU": {"worker": worker}}).SerializeToString())
    nested, profile = NestedGraph.of(open_graph(tmp_path)), open_profile(tmp_path)
    costs = time_costs(nested, profile, whole(profile))
    assert costs.of_nodes[nested.graph.index["gradient_tape/net/fc/Gelu/Exp"]] == 1
    assert (costs.of_part(nested, nested.level("gradient_tape/net/fc/")), costs.unmatched) == (3, 4)
