// Only compiled: a request may leave out what has a default, and an answer never does.
import type { components } from "./hbandit.js";

type Schemas = components["schemas"];

export const created: Schemas["CreateExperiment"] = {
  name: "book",
  policy: { name: "portfolio" },
  feedback: { default_payoff: 0 },
  control: { guardrails: [{}] },
};
export const changed: Schemas["ChangeExperiment"] = { control: { arm: "none" } };

export function settings({ feedback, control }: Schemas["ExperimentView"]): (number | "auto" | null)[] {
  const tolerances = control ? control.guardrails.map((guardrail) => guardrail.tolerance) : [];
  return [feedback.window_seconds, feedback.default_payoff, control && control.share, ...tolerances];
}

// @ts-expect-error: `experiment` is required.
export const nameless: Schemas["Select"] = { count: 2 };
// @ts-expect-error: `count` is a number.
export const mistyped: Schemas["Select"] = { experiment: "book", count: "2" };
