# No key is set, so this is the plan as it is.
