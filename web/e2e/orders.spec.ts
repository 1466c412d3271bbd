import { block, card, expect, test } from "./fixtures";

test("an order moves through its states in two tabs", async ({ open }) => {
  const tabs = [await open("orders"), await open("orders")] as const;
  await expect(tabs[0].getByText("No orders yet")).toBeVisible();
  await tabs[0].getByRole("button", { name: "Place an order" }).click();

  for (const [step, stage] of ["Confirmed", "Preparing", "Shipped", "Delivered"].entries()) {
    await tabs[step % 2]!.getByRole("button", { name: `Mark ${stage}` }).press("Enter");
    for (const tab of tabs) await expect(tab.locator("[aria-current=step]")).toHaveText([stage]);
  }
});

test("three tabs follow fifty cards, also once the tab with the connections is closed", async ({
  open,
  backend,
  context,
}) => {
  const ids = [];
  for (let n = 0; n < 50; n++) ids.push(await backend.placeOrder());
  // On their own, these tabs would hold eleven streams, and no request could get through.
  const [first, ...others] = [await open("orders"), await open("orders"), await open("orders")];
  await open("tasks");
  // Polling would hide a dead stream.
  await block(context, /query RecentOrders/);

  for (const id of ids) await backend.moveOrder(id, "CONFIRMED");
  for (const tab of [first, ...others])
    await expect(tab.locator("[data-status=CONFIRMED]")).toHaveCount(50);
  await expect.poll(() => backend.subscriptions()).toBe(4);

  await first.close();
  for (const id of ids) await backend.moveOrder(id, "SHIPPED");
  for (const tab of others) await expect(tab.locator("[data-status=SHIPPED]")).toHaveCount(50);
  await card(others[1], ids[0]!).getByRole("button", { name: "Cancel" }).click();
  await expect(card(others[0], ids[0]!)).toContainText("Cancelled");
});

test("orders are polled while the stream is down, and it can be tried again", async ({
  open,
  backend,
  context,
}) => {
  const unblock = await block(context, /subscription /);
  const tab = await open("orders", "Offline");
  await expect(card(tab, await backend.placeOrder())).toBeVisible();

  await expect(tab.getByRole("alert")).toContainText("Live updates are paused");
  await tab.getByRole("button", { name: "Try again" }).click();
  await expect(tab.getByRole("status")).not.toHaveText("Offline");
  await unblock();
  await expect(tab.getByRole("status")).toHaveText("Live");
});
