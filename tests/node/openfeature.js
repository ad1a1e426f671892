// Prints the details of each [flag, context, default], as OpenFeature's OFREP provider evaluates them.
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

const [baseUrl, key, calls] = JSON.parse(process.argv[2]);
await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl, headers: [["X-API-Key", key]] }));
const details = [];
for (const [flag, context, fallback = "fallback"] of calls) {
  const method = { string: "getStringDetails", number: "getNumberDetails", boolean: "getBooleanDetails" };
  details.push(await OpenFeature.getClient()[method[typeof fallback]](flag, fallback, context));
}
console.log(JSON.stringify(details));
