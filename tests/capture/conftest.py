import pytest


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    """Each Keras that is installed. Beside TensorFlow 2.15, `keras` is Keras 2."""
    return pytest.importorskip(request.param)
