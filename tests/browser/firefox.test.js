// The main path in Debian's Firefox, which Puppeteer can drive and Playwright cannot.

import assert from "node:assert/strict";
import { test } from "node:test";
import puppeteer from "puppeteer-core";
import { Lab, PATIENCE_MS, find } from "./support.js";

// A proxy that does not answer keeps the browser's own requests on loopback.
const extraPrefsFirefox = {
  "network.proxy.type": 1,
  "network.proxy.http": "127.0.0.1",
  "network.proxy.http_port": 1,
  "network.proxy.ssl": "127.0.0.1",
  "network.proxy.ssl_port": 1,
  "network.proxy.failover_direct": false,
  "network.proxy.allow_bypass": false,
};

test("a lab starts, two users collide, a lock is deleted, a host dies, and a lesson runs", async () => {
  const lab = new Lab();
  const browser = await puppeteer.launch({ browser: "firefox", executablePath: find("firefox-esr"), extraPrefsFirefox, timeout: PATIENCE_MS });
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => lab.errors.push(error.stack));
    const click = (selector) => page.locator(selector).click();
    const see = (within, text) => page.waitForFunction((within, text) => document.querySelector(within)?.textContent.includes(text), { polling: 100 }, within, text);
    await page.setViewport({ width: 1280, height: 720 });
    await page.goto((await lab.serve()).url);
    await click(".tile");
    await click("[data-key=alice] .verbs .primary");
    await see(".held", "ALICE");
    await click("[data-key=bob] .verbs .primary");
    await page.waitForSelector(".overlay .leg");
    await see("[data-key=bob]", "locked by ALICE");
    await page.reload();
    await see("[data-key=bob]", "locked by ALICE");
    await click("a[href='#locks']");
    await click("td.actions button");
    await click("dialog .danger");
    await see("main", "No locks are held.");
    await click("a[href='#failover']");
    await click("[aria-label='Host app1']");
    await click("dialog .danger");
    await see(".timeline", "killed the host app1");
    await click("a[href='#lessons']");
    await click("button::-p-text(Modes and wildcards)");
    await click("button::-p-text(Only S)");
    await see(".course", "As you predicted.");
    assert.deepEqual(lab.errors, []);
  } finally {
    await browser.close();
    await lab.close();
  }
});
