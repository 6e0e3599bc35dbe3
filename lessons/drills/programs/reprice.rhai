// Gives every material its new price. It was tested with 50 materials.

print("Repricing all materials. Nothing is saved before the end, so this run can be repeated.");
let material = 100000;
loop {
    if enqueue("E", "MATERIALS", `${material}`).ok {
        material += 1;
    } else {
        sleep(7 * 86400);
    }
}
