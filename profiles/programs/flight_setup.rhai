// Creates the flight-booking tables, and one flight with no seat sold.
//   SESSION: call flight_setup [seats=100] [carrid=LH] [connid=400] [fldate=20270101]

execute(`CREATE TABLE IF NOT EXISTS sflight (
    mandt TEXT, carrid TEXT, connid INTEGER, fldate TEXT, seatsmax INTEGER, seatsocc INTEGER,
    PRIMARY KEY (mandt, carrid, connid, fldate))`);
execute(`CREATE TABLE IF NOT EXISTS sbook (
    bookid INTEGER PRIMARY KEY, mandt TEXT, carrid TEXT, connid INTEGER, fldate TEXT, passname TEXT)`);

let key = [sy.mandt, param("carrid", "LH"), param("connid", 400), param("fldate", "20270101")];
let seats = param("seats", 100);
execute("DELETE FROM sbook WHERE mandt = ? AND carrid = ? AND connid = ? AND fldate = ?", key);
execute("DELETE FROM sflight WHERE mandt = ? AND carrid = ? AND connid = ? AND fldate = ?", key);
execute("INSERT INTO sflight VALUES (?, ?, ?, ?, ?, 0)", key + [seats]);

#{ seats: seats }
