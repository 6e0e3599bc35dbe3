// Books one seat, and forgets to lock. It works for one user at a time, and overbooks under load:
// others read the seats before this booking's update has written them. book_flight does it properly.
//   SESSION: call book_flight_unlocked [carrid=LH] [connid=400] [fldate=20270101]

let flight = #{ carrid: param("carrid", "LH"), connid: param("connid", 400), fldate: param("fldate", "20270101") };
if select("PRAGMA table_info(sflight)").is_empty() {
    throw "there are no flights yet; `call flight_setup` creates one";
}

let seats = select_single(
    "SELECT seatsmax, seatsocc FROM sflight WHERE mandt = ? AND carrid = ? AND connid = ? AND fldate = ?",
    [sy.mandt, flight.carrid, flight.connid, flight.fldate]);
if seats == () {
    throw "there is no such flight; flight_setup creates one";
}
if seats.seatsocc >= seats.seatsmax {
    return "sold out";
}

update("post_booking", flight);
let committed = commit();
if committed.ok { "booked" } else { committed }
