// The lines that record each kind of data, for a view that has none. The tests run them.

export const RECIPES = {
  scalars: [
    ["Keras", `model.fit(x, y, callbacks=[tf.keras.callbacks.TensorBoard(logdir)])`],
    [
      "A custom loop",
      `with tf.summary.create_file_writer(logdir).as_default():
    tf.summary.scalar("loss", loss, step=step)`,
    ],
  ],
  graphs: [
    [
      "A tf.function",
      `with tf.summary.create_file_writer(logdir).as_default():
    tf.summary.graph(train_step.get_concrete_function(x).graph)`,
    ],
    ["A tf.compat.v1 Session", `tf.compat.v1.summary.FileWriter(logdir, sess.graph).close()`],
  ],
  profiles: [
    ["Keras", `model.fit(x, y, callbacks=[tf.keras.callbacks.TensorBoard(logdir, profile_batch=(2, 5))])`],
    [
      "A custom loop",
      `with tf.profiler.experimental.Profile(logdir):
    for step in range(5):
        with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
            train_step(x)`,
    ],
    [
      "A tf.compat.v1 Session",
      `options = tf.compat.v1.RunOptions(trace_level=tf.compat.v1.RunOptions.FULL_TRACE)
metadata = tf.compat.v1.RunMetadata()
sess.run(train_op, options=options, run_metadata=metadata)
with tf.compat.v1.summary.FileWriter(logdir, sess.graph) as writer:
    writer.add_run_metadata(metadata, f"step{step}")`,
    ],
  ],
  checkpoints: [
    ["Keras or tf.Module", `tf.train.Checkpoint(model=model).save(f"{logdir}/ckpt")`],
    ["A tf.compat.v1 Session", `tf.compat.v1.train.Saver().save(sess, f"{logdir}/model.ckpt", step)`],
  ],
};
