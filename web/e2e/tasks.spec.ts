import type { Page } from "@playwright/test";

import { expect, test } from "./fixtures";

const taskIn = (tab: Page, column: string, title: string) =>
  tab.getByRole("region", { name: column }).getByRole("article", { name: title });

test("a silent user's tasks are released", async ({ open, backend }) => {
  await backend.createTask("Count the mugs");
  const tab = await open("tasks");
  await taskIn(tab, "Open", "Count the mugs").getByRole("button", { name: "Claim" }).click();
  await expect(taskIn(tab, "In progress", "Count the mugs")).toContainText("You");

  await tab.getByRole("button", { name: "Go silent" }).click();
  await expect(taskIn(tab, "Open", "Count the mugs")).toContainText("Unassigned");
  await expect(tab.getByRole("alert")).toContainText("You were signed out");
  await expect(tab.locator("[data-change=FORCE_LOGOUT]")).toHaveText([
    /releasing “Count the mugs”/,
  ]);
  await expect(tab.getByText("Nobody.")).toBeVisible();

  await tab.getByRole("button", { name: "Sign in again" }).click();
  await expect(tab.getByRole("list", { name: "Online" })).toHaveText("demo");
});

test("the Python worker's progress finishes a claimed task", async ({ open, backend }) => {
  await backend.startWorker();
  const tab = await open("tasks");
  await tab.getByLabel("New task").fill("Sweep <the> floor");
  await tab.keyboard.press("Enter");
  await taskIn(tab, "Open", "Sweep <the> floor").getByRole("button", { name: "Claim" }).click();
  await expect(taskIn(tab, "Done", "Sweep <the> floor")).toContainText("100%");
});
