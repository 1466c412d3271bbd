// Follows docs/MIGRATING.md: the files that it starts from, and the same after all its diffs.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { ROOT } from "./rig.ts";

type Files = Record<string, string>;

export function readMigration(): { before: Files; after: Files } {
  const page = readFileSync(join(ROOT, "docs/MIGRATING.md"), "utf8").replaceAll("\r\n", "\n");
  const [before, after]: Files[] = [{}, {}];
  for (const [, language, file, text] of page.matchAll(/^```(\w+) title="(.+)"\n([^]*?)^```/gm)) {
    if (language === "diff") after[file] = text.split(/^@@.*\n/m).reduce(applyHunk, after[file]);
    else before[file] = after[file] = text;
  }
  return { before, after };
}

function applyHunk(file: string, hunk: string): string {
  const side = (other: RegExp) => hunk.replace(other, "").replace(/^./gm, "");
  const [old, replacement] = [side(/^\+.*\n/gm), side(/^-.*\n/gm)];
  assert.equal(file.split(old).length, 2, `this is not in the file exactly once:\n${old}`);
  return file.replace(old, () => replacement);
}
