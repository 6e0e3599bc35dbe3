// A lab with its console, and a real Chromium to look at it. $ENQLAB names the program.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const PROGRAM = process.env.ENQLAB;
const QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

export function launch() {
  const executablePath = process.env.PATH.split(":").map((folder) => join(folder, "chromium")).find(existsSync);
  if (!executablePath) throw new Error("chromium is not on the PATH");
  return chromium.launch({ executablePath, args: QUIET });
}

export class Lab {
  home = mkdtempSync(join(tmpdir(), "enqlab-browser-"));
  options = { cwd: this.home, env: { ...process.env, ENQLAB_LAB: "", TMPDIR: this.home }, encoding: "utf8" };
  children = [];
  pages = [];
  /** What the pages have thrown, and what their security policy has stopped. */
  errors = [];

  run(line) {
    return JSON.parse(execFileSync(PROGRAM, ["--lab", "lab", "--json", ...line.split(" ")], this.options));
  }

  /** In a lab of its own. It throws if an expectation fails. */
  replay(file) {
    return execFileSync(PROGRAM, ["run", file], this.options);
  }

  async serve(...flags) {
    const child = spawn(PROGRAM, ["--lab", "lab", "--json", "web", ...flags], { ...this.options, stdio: ["ignore", "pipe", "inherit"] });
    this.children.push(child);
    const [line] = await once(createInterface(child.stdout), "line");
    return { child, ...JSON.parse(line) };
  }

  async open(browser, url, options = {}) {
    const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, ...options });
    this.pages.push(page);
    page.setDefaultTimeout(Number(process.env.ENQLAB_PATIENCE_MS ?? 90_000));
    page.on("pageerror", (error) => this.errors.push(error.stack));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && this.errors.push(message.text()));
    await page.goto(url);
    return page;
  }

  async close() {
    for (const page of this.pages) await page.close();
    for (const child of this.children.filter((child) => child.exitCode === null)) {
      child.kill("SIGCONT");
      child.kill();
      await once(child, "exit");
    }
    this.run("down");
    rmSync(this.home, { recursive: true });
  }
}

export const click = (within, name) => within.getByRole("button", { name, exact: true }).first().click();
export const go = (page, name) => page.getByRole("link", { name }).first().click();
export const pane = (page, session) => page.getByRole("region", { name: `Session ${session}`, exact: true });
export const see = (within, text) => within.getByText(text).first().waitFor();

/** Clicks in a pane, and waits until the newest answer is to that line and has that text. */
export async function act(pane, name, line, text) {
  await click(pane, name);
  await pane.locator(".entry:first-child").filter({ hasText: line }).filter({ hasText: text }).waitFor();
}
