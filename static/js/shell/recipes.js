// The lines that record each kind of data, for a view that has none. The tests run them.

const CAPTURE = [
  ["With no change to your script", `tfinspect run --logdir logs train.py`],
  [
    "Keras",
    `import tfinspect
model.fit(x, y, callbacks=[tfinspect.ProfileCallback(logdir)])`,
  ],
  [
    "A custom loop",
    `with tfinspect.profile(logdir, steps=(10, 15)) as profiler:
    for batch in dataset:
        with profiler.step():
            profiler.log(loss=train_step(batch))`,
  ],
  ["A tf.compat.v1 Session", `sess = tfinspect.watch_session(sess, logdir, profile_every=100)`],
];

export const RECIPES = {
  scalars: CAPTURE,
  graphs: CAPTURE,
  profiles: CAPTURE,
  recordings: [
    ["With no change to your script", `tfinspect run --nan --logdir logs train.py`],
    [
      "Keras",
      `import tfinspect
model.fit(x, y, callbacks=[tfinspect.NanGuard(logdir)])`,
    ],
    ["A custom loop", `train_step = tfinspect.NanGuard(logdir).wrap(train_step)`],
    ["A tf.compat.v1 Session", `sess = tfinspect.watch_session(sess, logdir, nan=True)`],
  ],
  checkpoints: [
    ["Keras or tf.Module", `tf.train.Checkpoint(model=model).save(f"{logdir}/ckpt")`],
    ["A tf.compat.v1 Session", `tf.compat.v1.train.Saver().save(sess, f"{logdir}/model.ckpt", step)`],
  ],
};
