/** Who is using this browser. As with a login cookie, all its tabs agree. */

import { useSyncExternalStore } from "react";

/** Only `online` sends heartbeats. */
export type Presence = "online" | "silent" | "signedOut";

const USER_KEY = "watcher.user.v1";
const PRESENCE_KEY = "watcher.presence.v1";

function subscribe(onChange: () => void): () => void {
  addEventListener("storage", onChange);
  return () => removeEventListener("storage", onChange);
}

function store(key: string, value: string): void {
  localStorage.setItem(key, value);
  // The browser tells only the other tabs.
  dispatchEvent(new StorageEvent("storage", { key }));
}

export function useUserId(): string {
  return useSyncExternalStore(subscribe, () => localStorage.getItem(USER_KEY) ?? "demo");
}

export function usePresence(): Presence {
  return useSyncExternalStore(
    subscribe,
    () => (localStorage.getItem(PRESENCE_KEY) ?? "online") as Presence,
  );
}

export function setPresence(presence: Presence): void {
  store(PRESENCE_KEY, presence);
}

export function switchUser(userId: string): void {
  store(USER_KEY, userId);
  setPresence("online");
}
