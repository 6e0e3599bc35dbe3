// Locks the employees of one payroll area, and keeps them for the whole run.

for employee in 1001..=1012 {
    let lock = enqueue("E", "EMPLOYEES", `${employee}`);
    if !lock.ok {
        throw lock;
    }
}
print("Payroll for 12 employees is running. A cancelled run must be reversed by hand.");
sleep(7 * 86400);
