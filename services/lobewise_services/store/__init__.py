"""Tables and files, with no rules and no rendering."""
