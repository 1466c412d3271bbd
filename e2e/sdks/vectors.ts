// Reads the test vectors that all SDKs share. The file says what they mean.

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { ROOT } from "./rig.ts";

type Fields = Record<string, unknown>;

export interface Registration {
  name: string;
  request: Fields;
  subscription: Fields;
  answers?: number[];
  checks: number;
  refusal?: { status: number; code: string };
  record: Record<string, string>;
  recordKey: string;
  logKey: string;
  logEntry: string[];
  ttl: number;
}

interface Vectors {
  repeats: Record<string, [string, number]>;
  defaults: Registration;
  registrations: Registration[];
  origins: { allow: string[]; url: string; verdict: string }[];
  invalidPatterns: string[];
  invalidNames: { prefix: string; subgraph: string }[];
}

export function readVectors(port: number): Vectors {
  let text = readFileSync(join(ROOT, "subgraphs/registration-vectors.json"), "utf8");
  for (const [name, [unit, times]] of Object.entries((JSON.parse(text) as Vectors).repeats)) {
    text = text.replaceAll(name, unit.repeat(times));
  }
  const vectors = JSON.parse(text.replaceAll("{port}", String(port))) as Vectors;
  const { defaults } = vectors;
  const registrations = vectors.registrations.map((changes) => {
    const subscription = overlay(defaults.subscription, changes.subscription);
    const base: Fields = { ...defaults.request, extensions: { subscription } };
    const request = overlay(base, changes.request);
    return { ...defaults, ...changes, request, record: overlay(defaults.record, changes.record) };
  });
  return { ...vectors, registrations };
}

function overlay<T>(base: Record<string, T>, changes?: Record<string, T>): Record<string, T> {
  const fields = Object.entries({ ...base, ...changes });
  return Object.fromEntries(fields.filter(([, value]) => value !== "{absent}"));
}
