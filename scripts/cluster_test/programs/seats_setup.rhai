// No key keeps a seat from being sold twice. Only the lock does.
execute("CREATE TABLE tickets (seat INTEGER, passenger TEXT)");
