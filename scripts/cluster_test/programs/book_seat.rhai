// Books the next seat. Unlike a count, a seat's number shows a lost lock at once, and not only when all are sold.
let lock = enqueue("E", "SEATS", "LH400");
for attempt in 0..20 {
    if lock.result != "foreign_lock" { break; }
    sleep(0.01);
    lock = enqueue("E", "SEATS", "LH400");
}
if !lock.ok {
    return lock;
}
let seat = select_single("SELECT count(*) AS sold FROM tickets").sold + 1;
// So that a failure most likely comes between the reading and the writing.
sleep(0.03);
update("post_seat", #{ seat: seat });
let committed = commit();
if committed.ok { #{ seat: seat } } else { committed }
