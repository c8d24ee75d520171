"""The guard's check of the weights, in which small variables of one shape share their ops."""

import numpy as np
import pytest
import tensorflow as tf

from tfinspect.capture.numerics.session_weights import SessionWeights
from tfinspect.capture.numerics.variables import Variables, handles_of

#: More of one shape than one op takes, one that is too large to share an op, and some that are alone for other reasons.
SHAPES_AND_TYPES = [*[((3, 2), "float32")] * 66, ((), "float32"), ((200, 100), "float32"), ((3, 2), "float16")]


def first_values():
    random = np.random.default_rng(0)
    return [np.asarray(random.normal(size=shape), dtype) for shape, dtype in SHAPES_AND_TYPES]


def norm_of(values):
    return np.sqrt(sum(np.square(value, dtype=np.float64).sum() for value in values))


@pytest.fixture(scope="module")
def model():
    """Trainable variables, as many that are not, and the guard's view of them all."""
    trained = [tf.Variable(value, name=f"trained_{at}") for at, value in enumerate(first_values())]
    state = [tf.Variable(2 * value, False, name=f"state_{at}") for at, value in enumerate(first_values())]
    return trained, state, Variables(handles_of([*trained, *state]), None)


def test_the_norm_is_that_of_the_trainable_variables(model):
    _, _, weights = model
    assert weights.check() == (pytest.approx(norm_of(first_values()), rel=1e-5), [])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_one_bad_value_in_any_kind_of_variable_is_found(model, bad):
    trained, state, weights = model
    for variable in [trained[0], *trained[63:], state[0], *state[63:]]:
        sound = variable.numpy()
        spoiled = np.array(sound)
        spoiled.flat[-1] = bad
        variable.assign(spoiled)
        _, bad_names = weights.check()
        variable.assign(sound)
        assert bad_names == [variable.name.removesuffix(":0")]


@pytest.mark.parametrize(("first", "second", "bad_names"), [(3e38, 3e38, []), (np.inf, -np.inf, ["one", "other"])])
def test_variables_that_are_added_up_are_still_judged_each_alone(first, second, bad_names):
    one, other = (tf.Variable([0.0], False, name=name) for name in ("one", "other"))
    weights = Variables(handles_of([one, other]), None)
    one.assign([first])
    other.assign([second])
    assert weights.check() == (0, bad_names)


@pytest.mark.parametrize("use_resource", [True, False])
def test_what_a_session_has_fetched_stays_as_it_was(use_resource):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        state = v1.Variable([12.0], trainable=False, name="state", use_resource=use_resource)
        trained = v1.Variable([3.0, 4.0], name="trained", use_resource=use_resource)
        session.run(v1.global_variables_initializer())
        weights = SessionWeights(session, [state, trained])
        assert weights.check() == (5, [])
        before = weights.current_values
        session.run(state.assign_add([np.nan]))
        assert weights.check() == (5, ["state"]) and before["state"].tolist() == [12]
