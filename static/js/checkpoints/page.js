// What the shell knows about the Checkpoints page. The tests run its recipes.
import { chartsPage, pluginPage } from "../core/tensorboard.js";
import { addPage } from "../shell/pages.js";

addPage({
  path: "checkpoints",
  needs: "checkpoints",
  alsoShows: "restores",
  home: {
    noun: "checkpoint",
    parameter: "checkpoint",
    lacking: "checkpoint",
    whyLacking:
      "There is no .index file, V1 checkpoint or Keras file here. " +
      "If checkpoints are saved elsewhere, add that folder with another --logdir.",
    recipes: [
      ["Keras or tf.Module", `tf.train.Checkpoint(model=model).save(f"{logdir}/ckpt")`],
      ["A tf.compat.v1 Session", `tf.compat.v1.train.Saver().save(sess, f"{logdir}/model.ckpt", step)`],
    ],
  },
  tensorBoard: (run) => (run.plugins.projector ? pluginPage(run, "projector") : chartsPage(run)),
  keys: [[["Enter"], "Checkpoints: open or close a scope"]],
});
