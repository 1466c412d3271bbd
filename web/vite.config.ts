import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

export default defineConfig({
  plugins: [react()],
  server: { host: "127.0.0.1" },
  test: { include: ["src/**/*.test.{ts,tsx}"], testTimeout: 60_000, maxWorkers: 2 },
});
