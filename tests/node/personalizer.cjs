// Ranks, activates and rewards one event with one of Microsoft's clients. Prints the ranking, or the error.
const createClient = require("@azure-rest/ai-personalizer").default;
const { PersonalizerClient } = require("@azure/cognitiveservices-personalizer");
const { ApiKeyCredentials } = require("@azure/ms-rest-js");

const [kind, endpoint, key, request] = JSON.parse(process.argv[2]);
const reward = { value: 54.9 };
const rest = () => createClient(endpoint, { key }, { allowInsecureConnection: true });

const flows = {
  async rest() {
    const client = rest();
    const { body } = await client.path("/rank").post({ body: request });
    await client.path("/events/{eventId}/activate", body.eventId).post();
    await client.path("/events/{eventId}/reward", body.eventId).post({ body: reward });
    return body;
  },
  async multislot() {
    return (await rest().path("/multislot/rank").post({ body: request })).body;
  },
  async cognitiveservices() {
    const credentials = new ApiKeyCredentials({ inHeader: { "Ocp-Apim-Subscription-Key": key } });
    const client = new PersonalizerClient(credentials, endpoint);
    const ranking = await client.rank(request);
    await client.events.activate(ranking.eventId);
    await client.events.reward(ranking.eventId, reward);
    return ranking;
  },
};

flows[kind]()
  .catch(({ message }) => ({ error: { message } }))
  .then((outcome) => console.log(JSON.stringify(outcome)));
