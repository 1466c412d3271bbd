// Where the files and programs under test are.

import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "../..");
export const BIN = join(process.env.CARGO_TARGET_DIR ?? join(ROOT, "target"), "debug");

const SCRATCH = mkdtempSync(join(tmpdir(), "watcher-deploy-"));
process.on("exit", () => rmSync(SCRATCH, { recursive: true, force: true }));

/** A new folder that lasts as long as this process. */
export function scratch(): string {
  return mkdtempSync(join(SCRATCH, "files-"));
}

export function read(path: string): string {
  return readFileSync(resolve(ROOT, path), "utf8");
}

/** One of the programs of scripts/deploy-tools.sh. */
export function tool(name: string): string {
  const path = join(ROOT, ".dev/deploy/bin", name);
  if (!existsSync(path)) throw new Error(`${path} is missing: ./dev test --all installs it`);
  return path;
}

/** Runs a program in the repository's root. A failure throws, with what it printed. */
export function run(program: string, args: string[], env = process.env): string {
  try {
    return execFileSync(program, args, { cwd: ROOT, env, encoding: "utf8", stdio: "pipe" });
  } catch (error) {
    const { message, stdout } = error as Error & { stdout?: string };
    throw new Error(`${message}\n${stdout ?? ""}`, { cause: error });
  }
}
