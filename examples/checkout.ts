// Chooses an offer for each of 200 orders, and reports their revenue. docs/typescript.md says how to run it.
import createClient from "openapi-fetch";
import type { paths } from "./hbandit.js";

const { HBANDIT_URL = "http://127.0.0.1:8000", HBANDIT_KEY } = process.env;
const headers = HBANDIT_KEY ? { Authorization: `Bearer ${HBANDIT_KEY}` } : {};
const client = createClient<paths>({ baseUrl: HBANDIT_URL, headers });

/** The answer's body, or an error with the service's explanation. */
async function answer<T>(request: Promise<{ data?: T; error?: { detail: string } }>): Promise<T> {
  const { data, error } = await request;
  if (data === undefined) throw new Error(error?.detail ?? String(error));
  return data;
}

const experiment = "checkout-offer";
await answer(client.POST("/experiments", { body: { name: experiment, arms: ["none", "ten-off"] } }));

for (let order = 0; order < 200; order++) {
  const context = { country: "DE" };
  const { decision_id, arm } = await answer(client.POST("/select", { body: { experiment, context } }));
  // A real shop shows the offer here, and reports when the order is paid.
  const payoff = (arm === "ten-off" ? 40 : 20) + 10 * Math.random();
  await answer(client.POST("/feedback", { body: { experiment, decision_id, payoff } }));
}

const params = { path: { name: experiment } };
const results = await answer(client.GET("/experiments/{name}/results", { params }));
console.log(`${results.leader} leads after ${results.observations} orders`);
