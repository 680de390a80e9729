"""The state of the whole service, read from the database that every role shares."""
