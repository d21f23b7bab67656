// The console's form: a task for the model, or an example plan.
import { Unavailable, listOf } from "../log/http.js";
import { escaped, fill, h } from "../ui/dom.js";
import { card, code, disclosure, hint, notice } from "../ui/parts.js";
import { sentence } from "./problems.js";

/** @import {Http} from "../log/http.js" */
/** @typedef {{name: string, description: string, plan: object}} Example */
/** @typedef {{model: string | null, examples: Example[], workspaces: string[]}} AgentInfo */

function noModel() {
  return notice(
    "plain",
    "No model is set",
    h(
      "p",
      {},
      "The example plans need none. For tasks in words, restart with a model's name in ",
      code("NIGHTLOG_MODEL"),
      ", and either ",
      code("VULTR_INFERENCE_API_KEY"),
      " or ",
      code("OPENAI_BASE_URL"),
      " and its key. A key alone is not enough.",
    ),
  );
}

/** @param {AgentInfo} info */
function workSelect({ model, examples }) {
  const plans = listOf(examples).map(({ name }) => h("option", { value: name }, name));
  const task = h(
    "option",
    { value: "", disabled: !model },
    model ? `A task for ${model}` : "A task (needs a model)",
  );
  return h("select", { name: "example" }, task, h("optgroup", { label: "Example plans" }, plans));
}

/** @param {AgentInfo} info */
function workspaceSelect({ workspaces }) {
  const options = listOf(workspaces).map((name) => new Option(escaped(name), name));
  const none = options.length > 0 ? "None: an empty folder" : "None (see --workspace-root)";
  return h("select", { name: "workspace" }, h("option", { value: "" }, none), options);
}

/** @param {Example} example */
function describeExample({ description, plan }) {
  const steps = () => h("pre", { tabindex: 0 }, JSON.stringify(plan, null, 2));
  return [hint(description), disclosure("The plan", steps)];
}

/**
 * @param {Http} agent
 * @param {AgentInfo} info
 * @param {(id: string) => void} onQueued
 */
export function submitCard(agent, info, onQueued) {
  const [work, workspace] = [workSelect(info), workspaceSelect(info)];
  const task = h("textarea", {
    name: "task",
    rows: 4,
    required: true,
    placeholder: "What should be done by morning?",
  });
  const [about, problem] = [h("div"), h("div", { role: "alert" })];
  const send = h("button", { class: "primary" }, "Submit");
  const chosen = () => info.examples.find(({ name }) => name === work.value);
  const describe = () => {
    const example = chosen();
    fill(about, example ? describeExample(example) : h("label", {}, "Task", task));
  };
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    const plan = chosen()?.plan;
    const request = {
      ...(plan ? { plan } : { task: task.value }),
      ...(workspace.value && { workspace: workspace.value }),
    };
    send.disabled = true;
    try {
      const reply = await agent.json("submit", request);
      if (!plan) task.value = "";
      fill(problem);
      onQueued(String(reply.task_id));
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      const title =
        error.status === 0
          ? "No reply: look at the queue before sending it again"
          : "Not submitted";
      fill(problem, notice("bad", title, sentence(error.message)));
    } finally {
      send.disabled = false;
    }
  };
  work.addEventListener("change", describe);
  describe();
  const fields = [
    h("label", {}, "Run", work),
    about,
    h("label", {}, "Workspace", workspace),
    problem,
    send,
  ];
  return card("New task", h("form", { class: "stack", submit }, !info.model && noModel(), fields));
}
