// The update module of a payment.

if get("period") != "open" {
    throw "the posting period is closed";
}
execute("CREATE TABLE IF NOT EXISTS payments (invoice TEXT, amount INTEGER, clerk TEXT)");
execute("INSERT INTO payments VALUES (?, ?, ?)", [param("invoice"), param("amount", 0), sy.uname]);
