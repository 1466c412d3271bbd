import { useState } from "react";

import { switchUser } from "../session";

/** Stands in for a login: the demo authenticates nobody. */
export function UserSwitcher({ userId }: { userId: string }) {
  const [draft, setDraft] = useState(userId);
  const wanted = draft.trim();
  return (
    <form className="user" action={() => switchUser(wanted || userId)}>
      <label htmlFor="user">User</label>
      <input
        id="user"
        value={draft}
        maxLength={64}
        required
        autoComplete="off"
        onChange={({ target }) => setDraft(target.value)}
      />
      {wanted && wanted !== userId && <button>Switch</button>}
    </form>
  );
}
