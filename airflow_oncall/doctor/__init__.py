"""Checks a set-up and says how to fix each fault. It posts nothing and changes nothing elsewhere."""
