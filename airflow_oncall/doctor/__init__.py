"""Checks a set-up and says how to mend each fault. It posts nothing and changes nothing elsewhere."""
