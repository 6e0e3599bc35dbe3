// Adds 1 to a counter. With scope 2 the update inherits the lock, and keeps it until it has written.
//   SESSION: call lock_then_read [scope=2]

let lock = enqueue("E", "COUNTERS", "counter", #{ wait: true, scope: param("scope", 2) });
if !lock.ok {
    return lock;
}
let count = parse_int(get("counter") ?? "0");
update("put", #{ key: "counter", value: count + 1 });
commit()
