import { useApolloClient } from "@apollo/client/react";
import { type RefObject, useEffect, useRef } from "react";

import { usePresence } from "../session";
import { HEARTBEAT } from "./operations";

const INTERVAL_MS = 2000;

/** Beats while the user is online. The ref holds the server's time of the last answered beat. */
export function useHeartbeat(userId: string): RefObject<number> {
  const client = useApolloClient();
  const online = usePresence() === "online";
  const lastBeat = useRef(Infinity);

  useEffect(() => {
    if (!online) return;
    // Until a beat is answered, every logout counts as an earlier session's.
    lastBeat.current = Infinity;
    let waiting = false;
    const beat = async () => {
      // Beats that piled up behind a slow router would use up the browser's connections.
      if (waiting) return;
      waiting = true;
      // The link chain reports a failure, and the next beat is the retry.
      const { data } = await client.mutate({
        mutation: HEARTBEAT,
        variables: { userId },
        fetchPolicy: "no-cache",
        errorPolicy: "ignore",
      });
      if (data) lastBeat.current = data.heartbeat;
      waiting = false;
    };
    void beat();
    const timer = setInterval(() => void beat(), INTERVAL_MS);
    return () => clearInterval(timer);
  }, [client, userId, online]);

  return lastBeat;
}
