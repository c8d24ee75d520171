"""Records into a bucket. The recorders write to a local `staging` folder, and another process copies that as it grows.

1. A command calls `link.uploading`, which starts the `uploader` and waits until that has found the URL writable.
2. The uploader's `mirror` decides when each file is sent, and `places` which URL it gets. `claims` keeps runs apart.
3. When the command and every watcher are done, the rest is sent and the staging folder is removed.

Only the uploader loads a driver. A training process imports nothing of this package but `staging`.
"""
