"""The database and the data folder. `database.Store` opens both; the other modules act on them."""
