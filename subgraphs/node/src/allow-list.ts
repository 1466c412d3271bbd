// Which origins may be called back. A callback URL comes from a request, so without a list anyone
// who reaches the subgraph could aim POSTs at the inside of the network.

import { BlockList, isIP } from "node:net";

import { Refusal } from "./refusal.js";

const LOOPBACK = ["localhost", "127.0.0.0/8", "[::1]"];
const DEFAULT_PORTS = new Map([
  ["http:", 80],
  ["https:", 443],
]);

/** Origins, written as for the watcher's `--allow-callback`. None means loopback only. */
export class AllowList {
  readonly #patterns: ((url: URL) => boolean)[];

  constructor(patterns: readonly string[] = []) {
    this.#patterns = (patterns.length > 0 ? patterns : LOOPBACK).map((pattern) => {
      try {
        return originMatcher(pattern);
      } catch (error) {
        const hint = "write an origin such as http://*.routers.svc:4001 or 10.0.0.0/8";
        const message = `callback pattern "${pattern}": ${(error as Error).message}; ${hint}`;
        throw new TypeError(message, { cause: error });
      }
    });
  }

  /** Parses a callback URL, or throws a `Refusal`. */
  check(callbackUrl: string): URL {
    const url = URL.parse(callbackUrl);
    if (!url || !DEFAULT_PORTS.has(url.protocol) || url.username || url.password) {
      const message = "the callback URL is not an http or https URL without credentials";
      throw new Refusal(400, "CALLBACK_INVALID", message);
    }
    if (this.#patterns.some((matches) => matches(url))) return url;
    const message = `the callback origin ${url.origin} is not on the allow-list (see allowCallbacks)`;
    throw new Refusal(403, "CALLBACK_NOT_ALLOWED", message);
  }
}

function originMatcher(pattern: string): (url: URL) => boolean {
  const text = pattern.trim().replace(/\/+$/, "").toLowerCase();
  const [, protocol, rest = text] = /^(.*?:)\/\/(.*)$/.exec(text) ?? [];
  if (protocol && !DEFAULT_PORTS.has(protocol)) throw new Error("the scheme must be http or https");
  const implied = String(DEFAULT_PORTS.get(protocol ?? "") ?? "*");
  const [, host = rest, port = implied] = /^(.*\]|[^:]*):([^:]*)$/.exec(rest) ?? [];
  if (port !== "*" && !(/^\d+$/.test(port) && Number(port) <= 65535)) {
    throw new Error("it must end in a port, with no path");
  }
  const matchesHost = hostMatcher(bare(host));
  return (url) =>
    (!protocol || protocol === url.protocol) &&
    (port === "*" || Number(port) === Number(url.port || DEFAULT_PORTS.get(url.protocol))) &&
    matchesHost(bare(url.hostname));
}

function hostMatcher(pattern: string): (host: string) => boolean {
  if (pattern === "*") return () => true;
  const [, address = pattern, bits] = /^(.*)\/(\d+)$/.exec(pattern) ?? [];
  const version = isIP(address);
  if (version) {
    const family = version === 4 ? "ipv4" : "ipv6";
    const block = new BlockList();
    block.addSubnet(address, Number(bits ?? (version === 4 ? 32 : 128)), family);
    return (host) => isIP(host) === version && block.check(host, family);
  }
  if (!/^[\w*.-]+$/.test(pattern)) throw new Error("it must name a host, with no path");
  // This keeps 10.0.*.* from matching the name 10.0.example.com.
  const isNumeric = /^[\d*.]+$/.test(pattern);
  if (isNumeric && pattern.split(".").length !== 4) throw new Error("an address has four parts");
  const labels = pattern.replaceAll(".", "\\.").replace(/\*+/g, "[^.]*");
  const whole = new RegExp(`^${pattern.startsWith("*.") ? "(?:.*\\.)?" : ""}${labels}$`);
  return (host) => isNumeric === (isIP(host) !== 0) && whole.test(host);
}

function bare(host: string): string {
  return host.replace(/^\[|\]$|\.$/g, "");
}
