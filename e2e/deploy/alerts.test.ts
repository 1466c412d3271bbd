import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { parse } from "yaml";
import { read, run } from "./tools.ts";

const CASES = "e2e/deploy/alert-cases.yaml";

const { groups } = parse(read("deploy/helm/watcher/monitoring/alerts.yaml")) as {
  groups: { rules: { alert: string; annotations: { runbook_url: string } }[] }[];
};
const rules = groups.flatMap((group) => group.rules);
const { tests } = parse(read(CASES)) as {
  tests: { alert_rule_test: { alertname: string; exp_alerts?: unknown[] }[] }[];
};

describe("the alerts", () => {
  it("pass promtool's cases", () => {
    assert.match(run("promtool", ["test", "rules", CASES]), /SUCCESS/);
  });

  it("each have a case that is quiet, fires and clears", () => {
    const stories = tests.map(({ alert_rule_test: steps }) =>
      steps.map((step) => (step.exp_alerts ? step.alertname : "quiet")).join(" "),
    );
    const untested = rules.filter(
      ({ alert }) => !stories.some((s) => s.includes(`quiet ${alert} quiet`)),
    );
    assert.deepEqual(untested, []);
  });

  it("each link to their own section of the runbook", () => {
    const runbook = read("docs/RUNBOOK.md");
    for (const { alert, annotations } of rules) {
      assert.equal(annotations.runbook_url, `docs/RUNBOOK.md#${alert.toLowerCase()}`);
      assert(runbook.includes(`\n### ${alert}\n`), `the runbook has no section ${alert}`);
    }
  });
});
