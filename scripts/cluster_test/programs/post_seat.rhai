execute("INSERT INTO tickets VALUES (?, ?)", [param("seat"), sy.uname]);
