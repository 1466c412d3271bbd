import { block, expect, messages, test } from "./fixtures";

test("a router is killed mid-stream, and no event is missing or doubled", async ({
  open,
  backend,
  context,
}) => {
  const feeds = [await open("notifications"), await open("notifications")];
  const board = await open("tasks");
  // From here on only the streams can tell the pages anything.
  await block(context, /query (Feed|Tasks)\b/);

  const sent: string[] = [];
  for (let n = 1; n <= 60; n++) {
    if (n === 20) {
      await expect(messages(feeds[1]!).first()).toBeVisible();
      await backend.kill("router1");
    }
    sent.unshift(`message ${n}`);
    await backend.notify(`message ${n}`);
    // The feed would hide a repeat behind its id. The board's activity lists every event it is given.
    if (n >= 17 && n <= 22) await backend.createTask(`task ${n}`);
  }

  for (const feed of feeds) {
    await expect(messages(feed)).toHaveText(sent);
    await expect(feed.getByRole("status")).toHaveText("Live");
  }
  await expect(board.locator("[data-change=CREATED]", { hasText: /task \d/ })).toContainText(
    [22, 21, 20, 19, 18, 17].map((n) => `task ${n}`),
  );
  await expect(board.locator("[data-change=CREATED]", { hasText: /task \d/ })).toHaveCount(6);

  await feeds[1]!.getByLabel("Message to yourself").fill("by the other router");
  await feeds[1]!.keyboard.press("Enter");
  await expect(messages(feeds[0]!).first()).toHaveText("by the other router");
});
