// Books one seat, properly: lock, read, check, and pass the lock on to the update.
//   SESSION: call book_flight [carrid=LH] [connid=400] [fldate=20270101] [patience=5]

let flight = #{ carrid: param("carrid", "LH"), connid: param("connid", 400), fldate: param("fldate", "20270101") };
if select("PRAGMA table_info(sflight)").is_empty() {
    throw "there are no flights yet; `call flight_setup` creates one";
}

// The option `wait` tries only once a second. A booking takes milliseconds, so this tries more often,
// for `patience` seconds.
let began = timestamp();
let lock = enqueue_object("ESFLIGHT", flight);
while lock.result == "foreign_lock" && began.elapsed < param("patience", 5.0) {
    sleep(0.01);
    lock = enqueue_object("ESFLIGHT", flight);
}
if !lock.ok {
    return lock;
}

// Read only now: what was read before the lock may be out of date.
let seats = select_single(
    "SELECT seatsmax, seatsocc FROM sflight WHERE mandt = ? AND carrid = ? AND connid = ? AND fldate = ?",
    [sy.mandt, flight.carrid, flight.connid, flight.fldate]);
if seats == () {
    throw "there is no such flight; flight_setup creates one";
}
if seats.seatsocc >= seats.seatsmax {
    dequeue_object("ESFLIGHT", flight);
    return "sold out";
}

// The update inherits the lock, so nobody reads the seats again before they are written.
update("post_booking", flight);
let committed = commit();
if committed.ok { "booked" } else { committed }
