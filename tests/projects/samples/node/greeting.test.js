import assert from "node:assert/strict";
import test from "node:test";
import { greet } from "./greeting.js";

test("greet", () => assert.equal(greet("ada"), "Hello, Ada"));
