// The update module of both booking programs. It checks nothing: that was the dialog program's job.

let key = [sy.mandt, param("carrid"), param("connid"), param("fldate")];
execute("INSERT INTO sbook (mandt, carrid, connid, fldate, passname) VALUES (?, ?, ?, ?, ?)", key + [sy.uname]);
execute("UPDATE sflight SET seatsocc = seatsocc + 1 WHERE mandt = ? AND carrid = ? AND connid = ? AND fldate = ?", key);
