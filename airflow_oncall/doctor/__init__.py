"""The `doctor` command's checks of a set-up. They say how to fix each fault. Only `--test-page` sends anything."""
