"""The `doctor` command's checks of a set-up. They say how to fix each fault, and post and change nothing."""
