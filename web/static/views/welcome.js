import { card, hint } from "../ui/parts.js";
import { dropZone } from "./files.js";
import { openLogForm } from "./problems.js";

/** For a page with no log behind it. @param {import("./page.js").Page} page */
export function welcome(page) {
  page.begin("Verify what an agent did");
  const about = "Any C2SP log that allows cross-origin reads. Your browser does the checking.";
  page.show(dropZone(), card("Or open a log", hint(about), openLogForm()));
}
