import { block, card, expect, messages, test } from "./fixtures";

test("an outage shows, and leaves no error behind", async ({ open, backend, context }) => {
  const id = await backend.placeOrder();
  const tab = await open("orders");
  let failedPolls = 0;
  tab.on("console", (line) => (failedPolls += Number(line.text().startsWith("RecentOrders"))));
  await block(context, /query RecentOrders/);
  const unblock = await block(context, /subscription /);
  await backend.kill("router1");
  await expect(tab.getByRole("status")).toHaveText("Offline");
  // The sixth attempt shows that one poll has used up its five.
  await expect.poll(() => failedPolls).toBeGreaterThan(5);
  await expect(card(tab, id)).toBeVisible();

  await unblock();
  await expect(tab.getByRole("status")).toHaveText("Live");
  await expect(tab.getByRole("alert")).toHaveCount(0);
});

test("a stored cursor that the log refuses is replaced", async ({ open, backend }) => {
  const tab = await open("notifications");
  await backend.notify("before");
  await expect(messages(tab)).toHaveText(["before"]);
  // It sorts after every real cursor, so a hook that kept it would drop all events as repeats.
  const key = 'watcher.cursor.v1:notifications:{"userId":"demo"}';
  expect(await tab.evaluate((key) => localStorage.getItem(key), key)).toBeTruthy();
  await tab.evaluate((key) => localStorage.setItem(key, "~"), key);

  await tab.reload();
  await expect.poll(() => tab.evaluate((key) => localStorage.getItem(key), key)).not.toBe("~");
  await expect(tab.getByRole("status")).toHaveText("Live");
  await backend.notify("after");
  await expect(messages(tab)).toHaveText(["after", "before"]);
});
