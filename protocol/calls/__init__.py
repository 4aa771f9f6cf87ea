"""The arguments and replies of capability calls, a module per guest namespace."""
