//! What users' SQL can and cannot do.

use super::server::Server;
use crate::support::*;

#[test]
fn sql_stays_out_of_the_systems_tables_and_of_other_schemas() {
    let Some(server) = Server::shared() else { return };
    server.psql("CREATE TABLE public.mine AS SELECT 1 AS n; ALTER TABLE public.mine OWNER TO lab");
    let lab = server.lab();
    lab.ok("up central");
    let mut user = lab.front_end();
    user.say("logon a");
    let mut run = |statements: &str, result: &str| {
        lab.write(
            "programs/p.rhai",
            statements.split(" | ").map(|sql| format!("execute(`{sql}`);")).collect::<String>(),
        );
        user.say(&format!("a: call p => {result}"))
    };
    for statements in [
        "UPDATE enqlab_system SET update_active = 0",
        "WITH gone AS (DELETE FROM \"enqlab_system\" RETURNING 1) SELECT * FROM gone",
        "CREATE VIEW v AS SELECT * FROM enqlab_system | UPDATE v SET update_active = 0",
        "TRUNCATE enqlab_system",
        "DROP TABLE enqlab_void",
        "DROP TABLE KV",
        "CREATE TABLE enqlab_more (n INTEGER)",
        "CREATE TABLE t (n INTEGER) | ALTER TABLE t RENAME TO enqlab_t",
        "CREATE TABLE t () INHERITS (enqlab_system)",
        "CREATE INDEX i ON enqlab_jobs (program)",
        "CREATE TEMP TABLE kv (n INTEGER)",
        "SELECT 1 AS n INTO TEMP t",
        "DROP TABLE public.mine",
        "DELETE FROM public /* */ . mine",
        "SET search_path = public",
        "SELECT set_config('search_path', 'public', false)",
        "SELECT pg_advisory_lock(1)",
        "DO 'BEGIN END'",
        "COPY kv TO STDOUT",
        "/* first */ ROLLBACK",
    ] {
        assert_has(&run(statements, "error")["message"], "not allowed");
    }
    run(
        "CREATE TABLE t (id SERIAL PRIMARY KEY, note TEXT); | CREATE UNIQUE INDEX i ON t (note) | ALTER TABLE t ADD n INTEGER \
         | INSERT INTO t (note, n) SELECT 'why? pg_x; --', s.update_active FROM enqlab_system s | CREATE TABLE u AS TABLE t \
         | DROP TABLE t",
        "ok",
    );
    assert_eq!(rows(&lab.ok("sql SELECT * FROM u")), [json!({ "id": 1, "note": "why? pg_x; --", "n": 1 })]);
    assert_eq!(lab.list("sql PRAGMA table_info(kv)", "cid name type pk"), ["0 key TEXT 1", "1 value TEXT 0"]);
    lab.fails("sql SELECT * FROM public.mine", 1, "not allowed");
    lab.fails("sql WITH gone AS (DELETE FROM u RETURNING 1) SELECT * FROM gone", 1, "data-modifying");
    assert_eq!((server.psql("TABLE public.mine"), lab.sql("SELECT count(*) FROM u")), ("1".into(), json!(1)));
}

#[test]
fn values_of_any_type_go_in_and_come_out() {
    let Some(server) = Server::shared() else { return };
    let lab = server.lab();
    lab.ok("up central");
    lab.write(
        "programs/p.rhai",
        r#"execute("CREATE TABLE t (a BIGINT, b NUMERIC, c BOOLEAN, d DATE, e TEXT, f REAL, g INTEGER[], h BYTEA, i TEXT)");
        execute("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [1 << 40, 2.25, true, "2027-01-01", 7, 0.1, "{1,2}", "ä", ()]);
        select_single("SELECT *, (SELECT sum(a) FROM t) AS total FROM t WHERE e = ?2 AND a > ?1 AND a != ?1", [7, 7]).to_json()"#,
    );
    let row: Value = serde_json::from_str(lab.script("logon a \n a: call p")[1]["value"].as_str().unwrap()).unwrap();
    let big = 1u64 << 40;
    assert_eq!(
        row,
        json!({ "a": big, "b": 2.25, "c": 1, "d": "2027-01-01", "e": "7", "f": 0.1, "g": "{1,2}", "h": "C3A4", "i": null, "total": big })
    );
    // PostgreSQL stores no NUL. That must fail the module, and not hold its request up.
    lab.write("programs/key.rhai", r#"put("a\x00b", 1)"#);
    lab.write("programs/message.rhai", r#"print("a\x00b"); throw "a\x00b";"#);
    lab.script("logon a \n a: update key \n a: commit wait => update_failed \n a: update message \n a: commit wait => update_failed");
    lab.fails("jobs start message --wait", 1, "a\u{fffd}b");
}
