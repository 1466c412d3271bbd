// What deploy/Dockerfile says about each of its stages.

import { read } from "./tools.ts";

export interface Stage {
  user?: string;
  entrypoint: string[];
  cmd: string[];
  env: Record<string, string>;
}

export const INSTRUCTIONS = read("deploy/Dockerfile")
  .replaceAll("\\\n", "")
  .split("\n")
  .filter((line) => /^[A-Z]/.test(line))
  .map((line) => line.split(/\s+/));

export const STAGES = new Map<string, Stage>();

let stage: Stage = { entrypoint: [], cmd: [], env: {} };
for (const [keyword, ...words] of INSTRUCTIONS) {
  if (keyword === "FROM") {
    stage = structuredClone(STAGES.get(words[0])) ?? { entrypoint: [], cmd: [], env: {} };
    STAGES.set(words[2], stage);
  }
  if (keyword === "USER") stage.user = words[0];
  if (keyword === "ENTRYPOINT") stage.entrypoint = JSON.parse(words.join(" ")) as string[];
  if (keyword === "CMD") stage.cmd = JSON.parse(words.join(" ")) as string[];
  if (keyword === "ENV")
    Object.assign(stage.env, Object.fromEntries(words.map((w) => w.split("="))));
}

/** The stages that are published. */
export const IMAGES = [...STAGES.keys()].filter((name) => name.startsWith("watcher"));

/** The command line and variables that a container of `image` starts with. */
export function launch(
  image: string,
  given: { entrypoint?: string[] | null; args?: string[] | null; env: Record<string, string> },
): { argv: string[]; env: Record<string, string> } {
  const stage = STAGES.get(image);
  const args = given.args ?? (given.entrypoint ? [] : (stage?.cmd ?? []));
  return {
    argv: [...(given.entrypoint ?? stage?.entrypoint ?? []), ...args],
    env: { ...stage?.env, ...given.env },
  };
}
