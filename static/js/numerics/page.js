// What the shell knows about the Numerics page. The tests run its recipes.
import { debuggerPage } from "../core/tensorboard.js";
import { addPage } from "../shell/pages.js";

addPage({
  path: "numerics",
  needs: "recordings",
  alsoShows: "scalars",
  prefersNeeds: true,
  home: {
    noun: "tensor recording",
    parameter: "recording",
    lacking: "recorded tensors",
    whyLacking:
      "There is no guard's report, no tfdbg dump and no scalar here. " +
      "A guard names the op, the step and the line where a NaN is born.",
    recipes: [
      ["With no change to your script", "tfinspect run --nan --logdir logs train.py"],
      ["Keras", "import tfinspect\nmodel.fit(x, y, callbacks=[tfinspect.NanGuard(logdir)])"],
      ["A custom loop", "train_step = tfinspect.NanGuard(logdir).wrap(train_step)"],
      ["A tf.compat.v1 Session", "sess = tfinspect.watch_session(sess, logdir, nan=True)"],
    ],
  },
  tensorBoard: debuggerPage,
  showsOp: {},
  keys: [[["N"], "Numerics: next hit, or with Shift the previous"]],
});
