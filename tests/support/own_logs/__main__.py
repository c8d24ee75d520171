import os
import sys

import tensorflow as tf

from tests.support.own_logs import diverging, session

with tf.Graph().as_default():
    session.train(os.path.join(sys.argv[1], "session"))
diverging.train(os.path.join(sys.argv[1], "diverging"))
