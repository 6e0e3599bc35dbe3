// Adds 1 to a counter. The lock comes too late: the value may have changed since it was read.

let count = parse_int(get("counter") ?? "0");
let lock = enqueue("E", "COUNTERS", "counter", #{ wait: true });
if !lock.ok {
    return lock;
}
update("put", #{ key: "counter", value: count + 1 });
commit()
