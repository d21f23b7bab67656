// Usage: node sandbox_runtime.mjs LIBRARY SCRIPT REPEATS
// Runs a shell script in Anthropic's sandbox-runtime, and prints the time and the output as JSON.
import { execSync } from "node:child_process";
import { performance } from "node:perf_hooks";
import process from "node:process";

const [library, script, repeats] = process.argv.slice(2);
const { SandboxManager } = await import(library);
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: ["~/.ssh"], allowWrite: [".", "~"], denyWrite: [] },
});
try {
  let output = "";
  const start = performance.now();
  for (let i = 0; i < Number(repeats); i++) {
    output += execSync(await SandboxManager.wrapWithSandbox(script), { maxBuffer: 1 << 26 });
    SandboxManager.cleanupAfterCommand();
  }
  process.stdout.write(JSON.stringify({ seconds: (performance.now() - start) / 1000, output }));
} finally {
  await SandboxManager.reset();
}
