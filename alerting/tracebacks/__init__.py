"""Why a task failed, from its callback or its log."""
