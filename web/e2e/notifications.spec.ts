import { block, expect, messages, test } from "./fixtures";

test("notifications sent while the page is closed appear once each", async ({
  open,
  backend,
  context,
}) => {
  const before = await open("notifications");
  await backend.notify("seen");
  await before.getByRole("button", { name: "Mark read" }).click();
  await expect(before.getByRole("button", { name: "Mark read" })).toHaveCount(0);
  await before.close();

  for (const message of ["missed 1", "missed 2"]) await backend.notify(message);
  await backend.notify("for somebody else", "other");
  const requests: string[] = [];
  context.on("request", (request) => requests.push(request.postData() ?? ""));
  const after = await open("notifications");
  await backend.notify("live");
  await expect(messages(after)).toHaveText(["live", "missed 2", "missed 1", "seen"]);
  await expect(after.getByRole("img", { name: "3 unread" })).toBeVisible();
  // It resumed from the stored cursor, so each missed one came by the stream as well as by query.
  expect(requests.join()).toContain("NotificationReceived");
  expect(requests.join()).not.toContain("NotificationsCursor");
});

test("reading in one tab clears the badge in another", async ({ open, backend }) => {
  const [reader, other] = [await open("notifications"), await open("orders")];
  for (const message of ["one", "two"]) await backend.notify(message);
  await expect(other.getByRole("img", { name: "2 unread" })).toBeVisible();
  await expect(messages(reader)).toHaveCount(2);
  await reader.getByRole("button", { name: "Mark all read" }).click();
  await expect(other.getByRole("img", { name: "unread" })).toHaveCount(0);
});

test("markup in a message shows as text", async ({ open }) => {
  const markup = `<img src=x onerror="document.title='ran'"><b>bold</b> &amp; "ünï" 🚚`;
  const tab = await open("notifications");
  await tab.getByLabel("Message to yourself").fill(markup);
  await tab.keyboard.press("Enter");
  await expect(messages(tab)).toHaveText([markup]);
  await expect(tab.locator("main img, main b")).toHaveCount(0);
});

test("another user has another feed", async ({ open, backend, context }) => {
  await backend.notify("for demo");
  await backend.notify("stored", "other");
  const tab = await open("notifications");
  const unblock = await block(context, /query Feed/);
  await tab.getByLabel("User").fill("other");
  await tab.keyboard.press("Enter");
  await expect(tab.getByRole("alert")).toContainText("could not be loaded");
  await expect(messages(tab)).toHaveCount(0);

  await unblock();
  await expect(tab.getByRole("status")).toHaveText("Live");
  await backend.notify("live", "other");
  await expect(messages(tab)).toHaveText(["live", "stored"]);
});
